package redis

import (
	"errors"
	"strconv"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/redisconn"
)

func init() {
	register("redis", "rediss", 6379, server)
	register("valkey", "valkeys", 6379, server)
	register("redis+cluster", "rediss+cluster", 6379, redisconn.Cluster)
	register("redis+sentinel", "rediss+sentinel", 26379, redisconn.Sentinel)
}

func register(plain, secure string, port int, source func(*backend.URL) (redisconn.Source, error)) {
	open := func(u *backend.URL) (backend.Backend, error) {
		s := &settings{}
		var err error
		if text, ok := u.Take("replicas"); ok {
			if s.replicas, err = strconv.Atoi(text); err != nil || s.replicas < 0 {
				return nil, errors.New(`parameter "replicas" of the URL is not a count: write it as in replicas=1`)
			}
		}
		if s.source, err = source(u); err != nil {
			return nil, err
		}
		return s, nil
	}
	backend.Register(
		backend.Scheme{Name: plain, Port: port, Open: open},
		backend.Scheme{Name: secure, Port: port, Open: open, TLS: true},
	)
}

func server(u *backend.URL) (redisconn.Source, error) {
	if len(u.Hosts) > 1 {
		return redisconn.Source{}, errors.New("the URL has several hosts: give one, or use redis+cluster://, redis+sentinel:// or redlock://")
	}
	sources, err := redisconn.Servers(u)
	if err != nil {
		return redisconn.Source{}, err
	}
	return sources[0], nil
}
