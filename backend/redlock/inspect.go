package redlock

import (
	"context"
	"slices"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/redisconn"
)

func (c *conn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	status := backend.Status{Name: c.names.Lock(key)}
	value, isHeld, err := c.holder(ctx, key)
	if isHeld {
		status.Holders = []backend.Holder{redisconn.ParseHolder(value)}
	}
	return status, err
}

// Break names the value that it saw. Deleting whatever is there could, on a slow
// node, take a vote from the next holder.
func (c *conn) Break(ctx context.Context, key, id string) error {
	value, isHeld, err := c.holder(ctx, key)
	if err != nil {
		return err
	}
	if !isHeld || id != "" && redisconn.ParseHolder(value).ID != id {
		return backend.ErrNotHeld
	}
	ended, err := c.askAll(ctx, breakScript, key, value)
	if err == nil && ended.count(func(call *redisconn.Call) bool { return call.Int() == 1 }) == 0 {
		return backend.ErrNotHeld
	}
	return err
}

// holder returns the value that most nodes have, if they make a majority with
// those that did not answer.
func (c *conn) holder(ctx context.Context, key string) (value string, isHeld bool, err error) {
	values, err := c.askAll(ctx, inspectScript, key)
	if err != nil {
		return "", false, err
	}
	most := 0
	for _, a := range values.answers {
		list := a.value.List()
		if n := values.count(func(other *redisconn.Call) bool { return slices.Equal(other.List(), list) }); len(list) > 0 && n > most {
			most = n
			value, _ = list[0].(string)
		}
	}
	return value, !c.rulesOut(values.answered - most), nil
}

// askAll runs a script on every node, and fails unless a majority answers.
func (c *conn) askAll(ctx context.Context, script *redisconn.Script, key string, args ...any) (*poll[*redisconn.Call], error) {
	p := newPoll[*redisconn.Call](c)
	for _, n := range c.nodes {
		c.spawn(func() {
			call, err := c.run(n, script, key, args...)
			p.reply(n, call, err)
		})
	}
	if p.waitBriefly(ctx, never); p.answered < c.quorum {
		return nil, p.failure()
	}
	return p, nil
}
