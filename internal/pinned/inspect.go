package pinned

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/anylock/anylock/backend"
)

// Inspect lists connections: the server knows no more of a hold than that.
func (c *conn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	status := backend.Status{Name: c.pool.Dialect.Name(c.cfg.Namespace, key)}
	holders, err := c.holders(ctx, status.Name)
	if err != nil {
		return backend.Status{}, err
	}
	for _, h := range holders {
		session := "connection " + h.ID
		if h.Client != "" {
			session += " from " + h.Client
		}
		status.Holders = append(status.Holders, backend.Holder{Session: session, Shared: h.Shared})
	}
	return status, nil
}

// Break only explains why it cannot.
func (c *conn) Break(ctx context.Context, key, _ string) error {
	refusal := fmt.Errorf("%w: only killing its connection frees a SQL lock, and that frees every lock on the connection", errors.ErrUnsupported)
	status, err := c.Inspect(ctx, key)
	switch {
	case err != nil:
		return refusal
	case len(status.Holders) == 0:
		return fmt.Errorf("%w; nobody holds this one", refusal)
	}
	var sessions []string
	for _, h := range status.Holders {
		sessions = append(sessions, h.Session)
	}
	return fmt.Errorf("%w; this one is held by %s", refusal, strings.Join(sessions, ", "))
}

func (c *conn) holders(ctx context.Context, name string) (holders []Holder, err error) {
	err = c.pool.query(ctx, func(ctx context.Context, s Session) error {
		holders, err = s.Holders(ctx, name)
		return err
	})
	return holders, err
}
