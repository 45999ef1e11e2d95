package zookeeper

import (
	"errors"

	"github.com/go-zookeeper/zk"
)

// A watch waits for a child to go. The driver cannot remove a watch, so each
// child gets only one, which all waiters share and which ends with the child.
type watch struct {
	changed chan struct{}
	set     bool // the driver has it
}

// watch returns a channel that is closed once the znode is gone, or may be.
func (s *session) watch(node string) (<-chan struct{}, error) {
	s.mu.Lock()
	w, shared := s.watches[node]
	if !shared {
		w = &watch{changed: make(chan struct{})}
		s.watches[node] = w
	}
	s.mu.Unlock()
	if shared {
		return w.changed, nil
	}

	// Unlike ExistsW, GetW leaves no watch on a znode that is gone already.
	err := s.call(func() error {
		_, _, _, err := s.driver.GetW(node) // the event comes through notify
		return err
	})
	if err != nil {
		s.fire(node)
		if !errors.Is(err, zk.ErrNoNode) {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w.set = true
	return w.changed, nil
}

// notify takes the driver's events, on the driver's goroutines.
func (s *session) notify(ev zk.Event) {
	if ev.Type == zk.EventNodeDeleted || ev.Type == zk.EventNodeDataChanged {
		s.fire(ev.Path)
	}
}

func (s *session) fire(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[node]; w != nil {
		close(w.changed)
		delete(s.watches, node)
	}
}

// watching reports whether the driver has watches to set on a new connection.
func (s *session) watching() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watches {
		if w.set {
			return true
		}
	}
	return false
}
