package redis_test

import (
	"context"
	"fmt"
	"os"

	goredis "github.com/redis/go-redis/v9"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/redis"
)

func ExampleNew() {
	ctx := context.Background()
	rdb := goredis.NewClient(&goredis.Options{Addr: os.Getenv("REDIS_ADDR")})
	defer rdb.Close()

	client, err := anylock.New(ctx, redis.New(rdb))
	if err != nil {
		panic(err)
	}
	defer client.Close() // leaves rdb open

	err = anylock.Do(ctx, client, "account:42", func(context.Context) error {
		fmt.Println("holding the lock")
		return nil
	})
	if err != nil {
		panic(err)
	}
}
