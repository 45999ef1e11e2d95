package etcd

import (
	"context"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/anylock/anylock/backend"
)

// A beat is what etcd said of the lease.
type beat struct {
	until   time.Time
	entries [][]byte
}

// heartbeat sends three requests at once: it keeps the lease alive, lists its
// entries, and makes a quorum read.
//
// The leader answers the first two by itself, even if it has been deposed and
// does not know. The read shows that it was not, by coming from the same Raft
// term. Any later leader starts the lease afresh.
func (c *conn) heartbeat(ctx context.Context, lease clientv3.LeaseID) (beat, error) {
	var (
		alive *clientv3.LeaseKeepAliveResponse
		list  *clientv3.LeaseTimeToLiveResponse
		read  *clientv3.GetResponse
		g     errgroup.Group
	)
	sent := time.Now()
	g.Go(func() (err error) {
		alive, err = insist(ctx, c, func(ctx context.Context, cli *clientv3.Client) (*clientv3.LeaseKeepAliveResponse, error) {
			return cli.KeepAliveOnce(ctx, lease)
		})
		return err
	})
	g.Go(func() (err error) {
		list, err = insist(ctx, c, func(ctx context.Context, cli *clientv3.Client) (*clientv3.LeaseTimeToLiveResponse, error) {
			return cli.TimeToLive(ctx, lease, clientv3.WithAttachedKeys())
		})
		return err
	})
	g.Go(func() (err error) {
		read, err = insist(ctx, c, c.quorumRead)
		return err
	})
	if err := g.Wait(); err != nil {
		return beat{}, err
	}
	if term := read.Header.GetRaftTerm(); alive.GetRaftTerm() < term || list.GetRaftTerm() < term {
		return beat{}, backend.Unavailable(rpctypes.ErrLeaderChanged)
	}
	return beat{until: sent.Add(time.Duration(alive.TTL) * time.Second), entries: list.Keys}, nil
}

// quorumRead reads nothing, from where the user must have permission to.
func (c *conn) quorumRead(ctx context.Context, cli *clientv3.Client) (*clientv3.GetResponse, error) {
	return cli.Get(ctx, c.cfg.Namespace+"/", clientv3.WithCountOnly())
}

// insist is ask for a question that is safe to repeat. An application's client
// takes its endpoints in turn, silent ones too, so there a question that goes
// unanswered is asked again, and the first answer counts.
func insist[T any](ctx context.Context, c *conn, q question[T]) (T, error) {
	if c.cluster.dialed() || c.cluster.size() == 1 {
		return ask(ctx, c.cluster, q)
	}
	var (
		askers  sync.WaitGroup
		once    sync.Once // guards answer and failure
		answer  T
		failure error
	)
	asking, stop := context.WithCancel(ctx)
	defer stop()
	for more := true; more; {
		askers.Go(func() {
			a, err := ask(asking, c.cluster, q)
			once.Do(func() { answer, failure = a, err })
			stop()
		})
		select {
		case <-asking.Done():
			more = false
		case <-time.After(c.info.TTL / 20):
		}
	}
	askers.Wait()
	return answer, failure
}
