package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/anylock/anylock/backend"
)

func (c *conn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	l, err := c.readLine(ctx, key)
	if err != nil {
		return backend.Status{}, err
	}
	status := backend.Status{Name: l.prefix.name()}
	for _, kv := range l.holders() {
		h := backend.Holder{Token: kv.CreateRevision}
		if h.ID, h.Shared = l.prefix.parse(kv.Key); h.ID != "" {
			h.Label = string(kv.Value)
		} else {
			h.Session = "key " + string(kv.Key)
		}
		status.Holders = append(status.Holders, h)
	}
	return status, nil
}

// Break deletes entries, and leaves their leases, which other locks are on.
func (c *conn) Break(ctx context.Context, key, id string) error {
	l, err := c.readLine(ctx, key)
	if err != nil {
		return err
	}
	var calls []*call
	for _, kv := range l.holders() {
		if holder, _ := l.prefix.parse(kv.Key); id == "" || id == holder {
			// A concurrency.Mutex uses the same name for its next hold.
			same := clientv3.Compare(clientv3.CreateRevision(string(kv.Key)), "=", kv.CreateRevision)
			calls = append(calls, &call{op: clientv3.OpTxn([]clientv3.Cmp{same}, []clientv3.Op{clientv3.OpDelete(string(kv.Key))}, nil)})
		}
	}
	c.sendAll(ctx, calls)
	err = backend.ErrNotHeld
	for _, k := range calls {
		if k.err != nil {
			return k.err
		}
		if k.reply.GetResponseTxn().Succeeded {
			err = nil
		}
	}
	return err
}

func (c *conn) readLine(ctx context.Context, key string) (line, error) {
	p := prefixOf(c.cfg.Namespace, key)
	k := &call{op: p.read()}
	c.send(ctx, []*call{k})
	return p.line(k.reply.GetResponseRange().GetKvs()), k.err
}
