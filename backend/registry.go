package backend

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Scheme ties a kind of URL to a backend.
type Scheme struct {
	// Name is the part before "://", in lower case.
	Name string

	// TLS makes the scheme a TLS form: the core then always sets Config.TLS.
	TLS bool

	// Port is added to hosts that have none. It is zero if the scheme is not
	// networked; then whatever precedes the path is left as it was typed.
	Port int

	// Open returns the backend that u describes, without any I/O. It refuses
	// what it does not understand, naming an unknown parameter, and its errors
	// never show a password.
	Open func(u *URL) (Backend, error)
}

var registry = struct {
	sync.Mutex // guards schemes
	schemes    map[string]Scheme
}{schemes: map[string]Scheme{}}

// Register makes schemes known to anylock.Open. Call it from an init function.
// It panics if a name is taken.
func Register(schemes ...Scheme) {
	registry.Lock()
	defer registry.Unlock()
	for _, s := range schemes {
		if _, taken := registry.schemes[s.Name]; taken {
			panic(fmt.Sprintf("anylock: URL scheme %q is registered twice", s.Name))
		}
		registry.schemes[s.Name] = s
	}
}

// bundled lists the schemes of each backend in this module, so that a missing
// import can be named without linking the backend.
var bundled = map[string][]string{
	"etcd":      {"etcd", "etcds"},
	"file":      {"file"},
	"memory":    {"mem"},
	"mysql":     {"mysql", "mysqls", "mariadb", "mariadbs"},
	"postgres":  {"postgres", "postgress", "postgresql", "postgresqls"},
	"redis":     {"redis", "rediss", "valkey", "valkeys", "redis+cluster", "rediss+cluster", "redis+sentinel", "rediss+sentinel"},
	"redlock":   {"redlock", "redlocks"},
	"zookeeper": {"zookeeper", "zookeepers", "zk", "zks"},
}

func lookup(name string) (Scheme, error) {
	registry.Lock()
	defer registry.Unlock()
	if s, ok := registry.schemes[name]; ok {
		return s, nil
	}
	const path = "github.com/anylock/anylock/backend/"
	for pkg, names := range bundled {
		if slices.Contains(names, name) {
			return Scheme{}, fmt.Errorf("the backend for %s:// is not linked in: add import _ %q", name, path+pkg)
		}
	}
	if len(registry.schemes) == 0 {
		return Scheme{}, fmt.Errorf("unknown URL scheme %q, and no backend is linked in: import one, or _ %q", name, path+"all")
	}
	known := slices.Sorted(maps.Keys(registry.schemes))
	return Scheme{}, fmt.Errorf("unknown URL scheme %q: use one of %s", name, strings.Join(known, ", "))
}
