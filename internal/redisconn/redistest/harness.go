package redistest

import (
	"context"

	goredis "github.com/redis/go-redis/v9"

	"github.com/anylock/anylock/conformance"
	"github.com/anylock/anylock/internal/redisconn"
	"github.com/anylock/anylock/internal/testserver"
)

// Harness returns a strict harness with every hook. It may restart s.
func Harness(s *testserver.Server) conformance.Harness {
	return conformance.Harness{
		URL:     s.URL,
		Strict:  true,
		Restart: s.Restart,
		EndHold: func(ctx context.Context, namespace, key string) error {
			return EachPrimary(ctx, s, func(rdb *goredis.Client) error {
				err := rdb.Del(ctx, redisconn.NewNames(namespace).Lock(key)).Err()
				if goredis.HasErrorPrefix(err, "MOVED") {
					return nil
				}
				return err
			})
		},
		Stored: func(ctx context.Context, namespace string) (n int, err error) {
			err = EachPrimary(ctx, s, func(rdb *goredis.Client) error {
				keys, err := rdb.Keys(ctx, "*"+namespace+":*").Result()
				if err != nil {
					return err
				}
				channels, err := rdb.PubSubChannels(ctx, namespace+":*").Result()
				n += len(keys) + len(channels)
				return err
			})
			return n, err
		},
	}
}
