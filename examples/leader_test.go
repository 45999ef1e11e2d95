//go:build unix

package examples_test

import (
	"io"
	"net"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anylock/anylock/internal/link"
)

const leaderTTL = 2 * time.Second

func TestLeader(t *testing.T) {
	t.Parallel()
	program := build(t, "leader")

	t.Run("no server", func(t *testing.T) {
		a := start(t, program, "")
		first := a.leads(t)
		b := start(t, program, "")
		b.await(t, "campaigning")
		if err := a.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		handOver(t, a, b, first)
	})

	// The stores run side by side, as they mostly sleep.
	var stores sync.WaitGroup
	defer stores.Wait()
	urls := map[string]string{}
	eachStore(t, func(t *testing.T, url string) { urls[path.Base(t.Name())] = url })
	for name, url := range urls {
		stores.Go(func() { t.Run("outage on "+name, func(t *testing.T) { checkOutage(t, program, url) }) })
	}
}

func checkOutage(t *testing.T, program, store string) {
	urlA, linkA := relay(t, store)
	urlB, linkB := relay(t, store)
	a := start(t, program, urlA)
	first := a.leads(t)
	b := start(t, program, urlB)
	b.await(t, "campaigning")

	linkA.Silence(link.Both)
	second := handOver(t, a, b, first)

	linkB.Silence(link.Both)
	b.await(t, "stopped")
	time.Sleep(5 * leaderTTL)
	healed := time.Now()
	linkA.Heal()
	if third := a.leads(t); third.since.Before(healed) || third.token <= second.token {
		t.Errorf("after %+v and an outage until %v came %+v", second, healed, third)
	}
	a.await(t, "working")
}

type term struct {
	since time.Time
	token int64
}

func (p *process) leads(t *testing.T) term {
	t.Helper()
	stamp, rest := p.await(t, "leading with token ")
	token, err := strconv.ParseInt(rest, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return term{logTime(t, stamp), token}
}

// handOver checks that one process stops before the other leads.
func handOver(t *testing.T, from, to *process, last term) term {
	t.Helper()
	stamp, _ := from.await(t, "stopped")
	stopped, next := logTime(t, stamp), to.leads(t)
	if next.since.Before(stopped) || next.token <= last.token {
		t.Errorf("%+v lasted until %v, and then came %+v", last, stopped, next)
	}
	return next
}

func logTime(t *testing.T, stamp string) time.Time {
	t.Helper()
	at, err := time.Parse("2006/01/02 15:04:05.000000", strings.TrimSpace(stamp))
	if err != nil {
		t.Fatal(err)
	}
	return at
}

// relay returns a URL that reaches store over a link, for another process.
func relay(t *testing.T, store string) (string, *link.Link) {
	t.Helper()
	u, err := url.Parse(store)
	if err != nil {
		t.Fatal("the store's URL does not parse")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l, addr := link.New(), u.Host
	var wg sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		l.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer near.Close()
				far, err := l.Dial(t.Context(), "tcp", addr)
				if err != nil {
					return
				}
				wg.Go(func() {
					defer far.Close()
					_, _ = io.Copy(far, near) // until either end closes
				})
				_, _ = io.Copy(near, far)
			})
		}
	})

	query := u.Query()
	query.Set("ttl", leaderTTL.String())
	u.Host, u.RawQuery = listener.Addr().String(), query.Encode()
	return u.String(), l
}
