package redis

import (
	"context"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/redisconn"
)

func (c *conn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	call := c.call(inspectScript, key, "")
	if err := c.store.Do(ctx, call); err != nil {
		return backend.Status{}, err
	}
	status := backend.Status{Name: c.names.Lock(key)}
	for _, hold := range call.List() {
		value, _ := hold.(string)
		status.Holders = append(status.Holders, redisconn.ParseHolder(value))
	}
	return status, nil
}

func (c *conn) Break(ctx context.Context, key, id string) error {
	call := c.call(breakScript, key, id)
	if err := c.store.Do(ctx, call); err != nil {
		return err
	}
	if call.Int() == 0 {
		return backend.ErrNotHeld
	}
	return nil
}
