package zookeeper_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/internal/link"
	"github.com/anylock/anylock/internal/testserver"
)

// The TTL is two ticks, at which a follower's reports lag the most, and a member
// that is cut off goes on answering reads for longer than that.
func TestEnsemble(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.ZooKeeperEnsemble, testserver.WithArgs("tickTime=1500", "syncLimit=3"))
	// roles returns the leader, then the followers.
	roles := func(t *testing.T) []*testserver.Node {
		must(t, server.Ready(t.Context()))
		leader, err := server.Leader(t.Context())
		must(t, err)
		followers := slices.DeleteFunc(slices.Clone(server.Nodes), func(n *testserver.Node) bool { return n == leader })
		return append([]*testserver.Node{leader}, followers...)
	}

	t.Run("SessionLeavesAFrozenMember", func(t *testing.T) {
		nodes := roles(t)
		s := &site{T: t, url: server.URL, namespace: "frozen"}
		l := link.New()
		t.Cleanup(l.Close)
		l.At(nodes[0].Addr).Refuse()
		l.At(nodes[2].Addr).Refuse()
		lease := s.lock(s.open(anylock.WithTTL(2*ttl), anylock.WithDialer(l.Dial)), "job")
		l.Heal()
		before := lease.ValidUntil()
		nodes[1].Freeze()
		defer nodes[1].Thaw()
		eventually(t, "the hold is renewed or lost", func() bool {
			return lease.Context().Err() != nil || lease.ValidUntil().After(before.Add(ttl/2))
		})
		s.unlock(lease)
	})

	for role, name := range []string{"IsolatedLeader", "IsolatedFollower"} {
		t.Run(name, func(t *testing.T) {
			nodes := roles(t)
			holders := &site{T: t, url: "zk://" + nodes[role].Addr, namespace: name}
			rival := (&site{T: t, url: "zk://" + nodes[2].Addr, namespace: name}).open(anylock.WithTTL(patience))

			// Each holder's last write comes at a different time before the cut.
			var leases []*anylock.Lease
			for i := range 8 {
				time.Sleep(ttl / 20)
				leases = append(leases, holders.lock(holders.open(), fmt.Sprint(i)))
			}
			nodes[role].Isolate()
			defer nodes[role].Rejoin()
			var wg sync.WaitGroup
			for _, lease := range leases {
				wg.Go(func() { wantToldFirst(t, lease, rival) })
			}
			wg.Wait()
		})
	}
}
