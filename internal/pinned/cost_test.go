package pinned_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/internal/link"
	"github.com/anylock/anylock/internal/pinned/sqltest"
)

// quiet puts heartbeats beyond the end of a test.
var quiet = anylock.WithTTL(time.Hour)

// linked opens a client on a network of its own.
func (s server) linked(t *testing.T, opts ...anylock.ClientOption) (*anylock.Client, *link.Link) {
	l := link.New()
	t.Cleanup(l.Close)
	c := sqltest.Open(t, s.URL, append(opts, anylock.WithDialer(l.Dial))...)
	return c, l
}

func (s server) awaitWaiters(t *testing.T, c *anylock.Client, key string, n int) {
	t.Helper()
	status, err := c.Inspect(t.Context(), key)
	sqltest.Check(t, err)
	db := s.DB(t)
	defer db.Close()
	sqltest.Eventually(t, fmt.Sprintf("the server has %d waiters", n), func() bool {
		return sqltest.Value[int](t, db, fmt.Sprintf(s.waiters, status.Name)) == n
	})
}

func TestUncontendedLockIsTwoRoundTrips(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		c, l := s.linked(t, sqltest.Namespace(), quiet)
		before := l.Requests()
		for i := range 10 {
			sqltest.Cycle(t, c, fmt.Sprint(i))
		}
		if n := l.Requests() - before; n != 20 {
			t.Errorf("10 locks and unlocks took %d requests", n)
		}
	})
}

func TestHandOverCostsTheWaiterNoRequest(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		namespace := sqltest.Namespace()
		a := sqltest.Open(t, s.URL, namespace)
		b, l := s.linked(t, namespace, quiet)
		held, granted := sqltest.Lock(t, a, "k"), sqltest.Ask(t, b, "k")
		s.awaitWaiters(t, a, "k", 1)
		before := l.Requests()
		sqltest.Check(t, held.Unlock(t.Context()))
		granted()
		if n := l.Requests() - before; n != 0 {
			t.Errorf("the waiter made %d requests after the release", n)
		}
	})
}

func TestManyHoldsShareStatements(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		const holds = 10_000
		c, l := s.linked(t, sqltest.Namespace(), anylock.WithTTL(8*time.Second))
		leases := make([]*anylock.Lease, holds)
		each := func(f func(i int) error) {
			var group errgroup.Group
			group.SetLimit(200)
			for i := range holds {
				group.Go(func() error { return f(i) })
			}
			sqltest.Check(t, group.Wait())
		}
		each(func(i int) (err error) {
			leases[i], err = c.TryLock(t.Context(), fmt.Sprint(i))
			return err
		})
		before := l.Requests()
		if before > holds/2 {
			t.Errorf("%d concurrent tries took %d requests", holds, before)
		}

		old := time.Now().Add(c.TTL())
		for _, lease := range leases {
			sqltest.Eventually(t, "every hold is renewed", func() bool { return lease.ValidUntil().After(old) })
		}
		if n := l.Requests() - before; n > 10 || l.Open() > 2 {
			t.Errorf("renewing %d holds took %d requests on %d connections", holds, n, l.Open())
		}
		each(func(i int) error { return leases[i].Unlock(t.Context()) })
	})
}

func TestCancelledWaitersLeaveAndKeepTheirConnection(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		namespace := sqltest.Namespace()
		a := sqltest.Open(t, s.URL, namespace)
		b, l := s.linked(t, namespace, quiet)
		held := sqltest.Lock(t, a, "k")
		const waits = 20
		for i := range waits {
			if _, err := b.Lock(t.Context(), "k", anylock.Wait(time.Duration(1+i)*time.Millisecond)); !errors.Is(err, anylock.ErrLocked) {
				t.Fatalf("a wait that ran out gave %v", err)
			}
			s.awaitWaiters(t, a, "k", 0)
		}
		if l.Dials() > waits/3 {
			t.Errorf("%d waits that ran out took %d connections", waits, l.Dials())
		}
		sqltest.Check(t, held.Unlock(t.Context()))
		sqltest.Cycle(t, a, "k")
	})
}
