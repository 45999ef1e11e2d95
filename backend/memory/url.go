package memory

import (
	"context"
	"strings"
	"sync"

	"github.com/anylock/anylock/backend"
)

func init() {
	backend.Register(backend.Scheme{Name: "mem", Open: func(u *backend.URL) (backend.Backend, error) {
		return named(strings.Trim(strings.Join(u.Hosts, "")+u.Path, "/")), u.RefuseRest()
	}})
}

// open has the named stores that are in use. Dropping the others keeps one
// test's locks, and its synctest timers, out of the next.
var open = struct {
	sync.Mutex // guards stores and their counts
	stores     map[named]*counted
}{stores: map[named]*counted{}}

type counted struct {
	Store
	clients int
}

// named is the backend of a mem:// URL.
type named string

func (n named) Connect(_ context.Context, cfg backend.Config) (backend.Conn, error) {
	open.Lock()
	defer open.Unlock()
	s := open.stores[n]
	if s == nil {
		s = &counted{}
		open.stores[n] = s
	}
	s.clients++
	return &conn{store: &s.Store, cfg: cfg, onClose: func() {
		open.Lock()
		defer open.Unlock()
		if s.clients--; s.clients == 0 {
			delete(open.stores, n)
		}
	}}, nil
}
