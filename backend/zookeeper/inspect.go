package zookeeper

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/anylock/anylock/backend"
)

func (c *conn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	status := backend.Status{Name: lockPath(c.root, key)}
	for {
		s, holders, err := c.holders(ctx, status.Name)
		if err != nil {
			return status, err
		}
		for _, h := range holders {
			holder, err := s.describe(status.Name, h)
			if err == nil {
				status.Holders = append(status.Holders, holder)
			} else if !errors.Is(err, zk.ErrNoNode) {
				return status, explain(err, status.Name)
			}
		}
		// If all of them left meanwhile, others may hold the lock by now.
		if len(holders) == 0 || len(status.Holders) > 0 {
			return status, nil
		}
		if err := ctx.Err(); err != nil {
			return status, backend.Unavailable(err)
		}
	}
}

func (s *session) describe(lock string, c child) (backend.Holder, error) {
	node := lock + "/" + c.name
	if c.id == "" {
		return backend.Holder{Session: "znode " + node}, nil
	}
	holder := backend.Holder{ID: c.id, Shared: c.shared}
	err := s.call(func() error {
		label, stat, err := s.driver.Get(node)
		if err == nil {
			holder.Label, holder.Token = string(label), stat.Czxid
		}
		return err
	})
	return holder, err
}

func (c *conn) Break(ctx context.Context, key, id string) error {
	lock := lockPath(c.root, key)
	s, holders, err := c.holders(ctx, lock)
	if err != nil {
		return err
	}
	var changes []*change
	for _, h := range holders {
		if id == "" || h.id == id {
			changes = append(changes, deletion(lock+"/"+h.name))
		}
	}
	s.commitAll(changes)

	outcome := backend.ErrNotHeld
	for _, ch := range changes {
		if ch.err == nil {
			outcome = nil
		} else if !errors.Is(ch.err, zk.ErrNoNode) {
			return explain(ch.err, ch.path)
		}
	}
	return outcome
}

// holders returns the front of a lock's queue: one exclusive child, or all the
// readers that are ahead of the first.
func (c *conn) holders(ctx context.Context, lock string) (*session, []child, error) {
	s, err := c.connected(ctx)
	if err == nil {
		err = s.barrier()
	}
	var queue []child
	if err == nil {
		queue, err = s.queue(lock)
	}
	if first := slices.IndexFunc(queue, func(c child) bool { return !c.shared }); first >= 0 {
		queue = queue[:max(first, 1)]
	}
	return s, queue, explain(err, lock)
}
