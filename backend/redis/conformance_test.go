package redis_test

import (
	"testing"

	"github.com/anylock/anylock/conformance"
	rt "github.com/anylock/anylock/internal/redisconn/redistest"
	"github.com/anylock/anylock/internal/testserver"
)

func TestConformanceRedis(t *testing.T) {
	conformance.Run(t, rt.Harness(testserver.New(t, testserver.Redis)))
}

func TestConformanceValkey(t *testing.T) {
	conformance.Run(t, rt.Harness(testserver.New(t, testserver.Valkey)))
}

func TestConformanceCluster(t *testing.T) {
	conformance.Run(t, rt.Harness(testserver.New(t, testserver.RedisCluster)))
}

// This run also covers replica acknowledgement.
func TestConformanceSentinel(t *testing.T) {
	h := rt.Harness(testserver.New(t, testserver.RedisSentinel))
	h.URL += "&replicas=1"
	conformance.Run(t, h)
}
