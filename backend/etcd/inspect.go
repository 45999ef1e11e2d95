package etcd

import (
	"context"

	"github.com/anylock/anylock/backend"
)

func (c *conn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	l, err := c.readLine(ctx, key)
	if err != nil {
		return backend.Status{}, err
	}
	status := backend.Status{Name: l.prefix.name()}
	for _, kv := range l.holders() {
		status.Holders = append(status.Holders, l.holder(kv))
	}
	return status, nil
}

func (c *conn) readLine(ctx context.Context, key string) (line, error) {
	p := prefixOf(c.cfg.Namespace, key)
	k := &call{op: p.read()}
	c.send(ctx, []*call{k})
	return p.line(k.reply.GetResponseRange().GetKvs()), k.err
}
