package redisconn

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

//go:embed probe.lua
var probeLua string

var probeScript = NewScript(probeLua)

// A Survey is what a store says of itself.
type Survey struct {
	// Notified reports that the user may publish and subscribe.
	Notified bool

	// Durable reports one server, with no replica to fail over to, that syncs
	// every write to disk and evicts nothing.
	Durable bool

	// Advice is for backend.Info.
	Advice []string

	// Servers has the primaries that answered INFO.
	Servers []Server
}

// A Server is one primary.
type Server struct {
	Addr     string
	RunID    string
	Uptime   time.Duration
	Replicas int

	policy string
	synced bool
}

// Survey checks that the store is fit to lock on, and loads scripts into it.
// It must return before any other call, unless the Store is of one server.
func (s *Store) Survey(ctx context.Context, names Names, channel string, scripts ...*Script) (Survey, error) {
	servers, err := s.describeAll(ctx, append([]*Script{probeScript, renewScript}, scripts...))
	if err != nil {
		return Survey{}, classify(err)
	}
	lock := names.probe()
	probe := probeScript.On(lock, []string{"token"}, channel)
	if err := s.Do(ctx, probe); goredis.HasErrorPrefix(err, "READONLY") {
		return Survey{}, errReplica
	} else if err != nil {
		return Survey{}, err
	}
	// A Cluster refuses this, and so does a proxy in front of shards. The slot is a
	// CRC, so these two never share one, whatever the namespace.
	across := s.Renewals([]Claim{{Lock: lock + "1"}, {Lock: lock + "2"}})[0]
	across.Confirm = false
	if err := s.Do(ctx, across); goredis.HasErrorPrefix(err, "CROSSSLOT") {
		s.sharded.Store(true)
	} else if err != nil {
		return Survey{}, err
	}

	survey := Survey{Notified: probe.Int() == 1, Servers: servers}
	if !survey.Notified {
		survey.advise("the Redis user may not publish and subscribe, so waiters poll: grant it +publish +subscribe &%swake:*", names.prefix)
	}
	if len(servers) == 0 {
		survey.advise("the Redis user may not run INFO, so the eviction policy and the replicas are unknown: grant it +info")
	}
	for _, server := range servers {
		if server.policy != "noeviction" && server.policy != "" {
			survey.advise("Redis has maxmemory-policy %s, so it can evict a held lock when memory is full: set it to noeviction", server.policy)
		}
	}
	if one, ok := s.topology.(single); ok && len(servers) == 1 && one.client.Options().Addr != "FailoverClient" {
		survey.Durable = servers[0].synced && servers[0].policy == "noeviction" && servers[0].Replicas == 0
	}
	return survey, nil
}

func (s *Survey) advise(format string, args ...any) {
	if advice := fmt.Sprintf(format, args...); !slices.Contains(s.Advice, advice) {
		s.Advice = append(s.Advice, advice)
	}
}

// describeAll fails if a primary refuses, or none answers. A cluster goes on
// listing a dead primary after its replica has taken over.
func (s *Store) describeAll(ctx context.Context, scripts []*Script) ([]Server, error) {
	clients, err := s.topology.primaries(ctx)
	if err != nil {
		return nil, err
	}
	if len(clients) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*askTimeout)
		defer cancel()
	}
	_, clustered := s.topology.(cluster)
	servers, errs := make([]Server, len(clients)), make([]error, len(clients))
	var wg sync.WaitGroup
	for i, client := range clients {
		wg.Go(func() { servers[i], errs[i] = describe(ctx, client, clustered, scripts) })
	}
	wg.Wait()
	for _, err := range errs {
		if err != nil && (!transient(err) || !slices.Contains(errs, nil)) {
			return nil, err
		}
	}
	return slices.DeleteFunc(servers, func(s Server) bool { return s.Addr == "" }), nil
}

const errReplica = refusal("the server is a read-only replica: give the primary's address, or use redis+sentinel://")

// describe returns the zero Server if the user may not ask.
func describe(ctx context.Context, client *goredis.Client, clustered bool, scripts []*Script) (Server, error) {
	pipe := client.Pipeline()
	infoCmd := pipe.InfoMap(ctx)
	for _, script := range scripts {
		pipe.ScriptLoad(ctx, script.source) // if this is refused, each is sent when first run
	}
	_, _ = pipe.Exec(ctx) // INFO has any error that matters
	if err := infoCmd.Err(); goredis.IsPermissionError(err) || goredis.HasErrorPrefix(err, "unknown command") {
		return Server{}, nil
	} else if err != nil {
		return Server{}, err
	}
	info := infoCmd.Item
	number := func(text string) int { n, _ := strconv.Atoi(text); return n }
	major, _, _ := strings.Cut(info("Server", "redis_version"), ".")
	switch {
	case info("Sentinel", "sentinel_masters") != "":
		return Server{}, refusal("the server is a sentinel: use redis+sentinel:// with master_name")
	case info("Cluster", "cluster_enabled") == "1" && !clustered:
		return Server{}, refusal("the server is part of a cluster: use redis+cluster://, or a ClusterClient")
	case major != "" && number(major) < 7:
		return Server{}, refusal("the server is Redis " + info("Server", "redis_version") + ": use Redis 7 or later, or Valkey")
	case info("Replication", "role") == "slave" && clustered:
		return Server{}, errors.New("the cluster is in mid-failover")
	case info("Replication", "role") == "slave":
		return Server{}, errReplica
	}
	server := Server{
		Addr:     client.Options().Addr,
		RunID:    info("Server", "run_id"),
		Uptime:   time.Duration(number(info("Server", "uptime_in_seconds"))) * time.Second,
		Replicas: number(info("Replication", "connected_slaves")),
		policy:   info("Memory", "maxmemory_policy"),
	}
	if info("Persistence", "aof_enabled") == "1" {
		config := client.ConfigGet(ctx, "*appendfsync*").Val() // empty if refused
		server.synced = config["appendfsync"] == "always" && config["no-appendfsync-on-rewrite"] == "no"
	}
	return server, nil
}
