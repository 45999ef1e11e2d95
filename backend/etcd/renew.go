package etcd

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/anylock/anylock/backend"
)

// maxOrphans is how many one Renew deletes, so that it ends in time.
const maxOrphans = 10 * maxBatch

// Renew takes three round trips, however many the holds: it keeps the lease
// alive, lists its entries, and makes a quorum read.
//
// The leader answers the first two by itself, even if it has been deposed and
// does not know. The read shows that it was not, by coming from the same Raft
// term; any later leader starts the lease afresh. The read also settles each
// hold that the list leaves in question.
func (c *conn) Renew(ctx context.Context, holds []backend.Hold) []backend.Renewal {
	results := make([]backend.Renewal, len(holds))
	until, err := c.renew(ctx, holds, results)
	for i := range results {
		if results[i].Err == nil {
			results[i] = backend.Renewal{ValidUntil: until, Err: err}
		}
	}
	return results
}

// renew extends the lease, and records in results the holds that do not share
// its outcome.
func (c *conn) renew(ctx context.Context, holds []backend.Hold, results []backend.Renewal) (time.Time, error) {
	lease, err := c.lease.get(ctx)
	if err != nil {
		return time.Time{}, err
	}
	beat, err := c.keepAlive(ctx, lease)
	if c.lease.dropIfGone(lease, err) {
		return time.Time{}, errLeaseGone
	}
	if err != nil {
		return time.Time{}, err
	}

	sure, orphans := c.sortOut(beat.entries)
	probe := c.probe()
	calls := []*call{probe}
	checks := map[int]*call{}
	for i, h := range holds {
		if entry := prefixOf(c.cfg.Namespace, h.Key).entry(h.Request); !sure[entry] {
			checks[i] = &call{op: clientv3.OpGet(entry)}
			calls = append(calls, checks[i])
		}
	}
	for _, entry := range orphans[:min(len(orphans), maxOrphans)] {
		calls = append(calls, &call{op: clientv3.OpDelete(entry)})
	}
	c.sendAll(ctx, calls)

	for i, k := range checks {
		kvs := k.reply.GetResponseRange().GetKvs()
		if k.err != nil {
			results[i].Err = k.err
		} else if len(kvs) == 0 || kvs[0].CreateRevision != holds[i].Token || kvs[0].Lease != int64(lease) {
			results[i].Err = errEntryGone
		}
	}
	if probe.err != nil {
		return time.Time{}, probe.err
	}
	if probe.header.RaftTerm != beat.term {
		return time.Time{}, backend.Unavailable(rpctypes.ErrLeaderChanged)
	}
	c.lease.extend(lease, beat.until)
	return beat.until, nil
}

// A heartbeat is what a leader said of the lease.
type heartbeat struct {
	until   time.Time
	entries [][]byte
	term    uint64 // the leader's was no lower
}

func (c *conn) keepAlive(ctx context.Context, lease clientv3.LeaseID) (beat heartbeat, err error) {
	err = c.cluster.do(ctx, func(ctx context.Context, cli *clientv3.Client) error {
		sent := time.Now()
		alive, err := cli.KeepAliveOnce(ctx, lease)
		if err != nil {
			return err
		}
		list, err := cli.TimeToLive(ctx, lease, clientv3.WithAttachedKeys())
		if err != nil {
			return err
		}
		beat = heartbeat{
			until:   sent.Add(time.Duration(alive.TTL) * time.Second),
			entries: list.Keys,
			term:    min(alive.GetRaftTerm(), list.GetRaftTerm()),
		}
		return nil
	})
	return beat, err
}

// sortOut finds among the entries of the lease those that can only be the ones
// that were granted, and the orphans: left by a failed Release or a late Put.
func (c *conn) sortOut(entries [][]byte) (sure map[string]bool, orphans []string) {
	sure = make(map[string]bool, len(entries))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range entries {
		if cl := c.claims[string(entry)]; cl == nil {
			orphans = append(orphans, string(entry))
		} else if !cl.doubt {
			sure[cl.entry] = true
		}
	}
	return sure, orphans
}
