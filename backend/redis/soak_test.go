package redis_test

import (
	"testing"

	"github.com/anylock/anylock/conformance"
	rt "github.com/anylock/anylock/internal/redisconn/redistest"
	"github.com/anylock/anylock/internal/testserver"
)

func TestSoak(t *testing.T) {
	t.Parallel()
	conformance.Soak(t, rt.Harness(testserver.New(t, testserver.Redis)), conformance.SoakConfig{})
}

func TestSoakWithPrimaryKilled(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.RedisCluster, testserver.RedisSentinel} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			rt.SoakAndKill(t, testserver.New(t, kind))
		})
	}
}
