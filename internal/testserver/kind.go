package testserver

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// A Kind is a store in one topology.
type Kind string

// The kinds of server.
const (
	Redis             Kind = "redis"
	Valkey            Kind = "valkey"
	RedisCluster      Kind = "redis-cluster"  // three masters, then a replica of each
	RedisSentinel     Kind = "redis-sentinel" // a primary, two replicas and three sentinels
	Redlock           Kind = "redlock"        // five independent nodes
	MySQL             Kind = "mysql"
	MariaDB           Kind = "mariadb"
	Postgres          Kind = "postgres"
	Etcd              Kind = "etcd"
	EtcdCluster       Kind = "etcd-cluster" // three members
	ZooKeeper         Kind = "zookeeper"
	ZooKeeperEnsemble Kind = "zookeeper-ensemble" // three members
)

// Kinds returns every kind, sorted.
func Kinds() []Kind { return slices.Sorted(maps.Keys(recipes)) }

// variable names one of the kind's environment variables.
func (k Kind) variable(suffix string) string {
	return "ANYLOCK_TEST_" + strings.ToUpper(strings.ReplaceAll(string(k), "-", "_")) + "_" + suffix
}

// A recipe says how to run one kind.
type recipe struct {
	software          Kind // the single-node kind whose program and image it runs
	scheme, tlsScheme string
	nodes             int
	store             store
	topology          topology // nil if the nodes know nothing of each other
}

var recipes = map[Kind]recipe{
	Redis:     {Redis, "redis", "rediss", 1, redisStore{"redis"}, nil},
	Valkey:    {Valkey, "redis", "rediss", 1, redisStore{"valkey"}, nil},
	Redlock:   {Redis, "redlock", "redlocks", 5, redisStore{"redis"}, nil},
	MySQL:     {MySQL, "mysql", "mysqls", 1, mysqlStore{}, nil},
	MariaDB:   {MariaDB, "mysql", "mysqls", 1, mysqlStore{mariadb: true}, nil},
	Postgres:  {Postgres, "postgres", "postgres", 1, postgresStore{}, nil},
	Etcd:      {Etcd, "etcd", "etcds", 1, etcdStore{}, nil},
	ZooKeeper: {ZooKeeper, "zookeeper", "zookeepers", 1, zooKeeperStore{}, nil},

	RedisCluster:      {Redis, "redis+cluster", "rediss+cluster", 2 * clusterMasters, redisStore{"redis"}, redisCluster{}},
	RedisSentinel:     {Redis, "redis+sentinel", "rediss+sentinel", 3, redisStore{"redis"}, redisSentinel{}},
	EtcdCluster:       {Etcd, "etcd", "etcds", 3, etcdStore{}, etcdCluster{}},
	ZooKeeperEnsemble: {ZooKeeper, "zookeeper", "zookeepers", 3, zooKeeperStore{}, zooKeeperEnsemble{}},
}

// A store is what is particular to one server program.
type store interface {
	// find returns the program on this machine, or "".
	find(ctx context.Context) string
	// command returns how to run the node as a program. If n.fresh, it first
	// fills the node's empty directory.
	command(ctx context.Context, n *Node) (command, error)
	// image returns how to run the node as a container.
	image(n *Node) image
	// ping succeeds if the node serves clients.
	ping(ctx context.Context, n *Node) error
	// provision creates the users and databases of a fresh node that answers.
	provision(ctx context.Context, n *Node) error
}
