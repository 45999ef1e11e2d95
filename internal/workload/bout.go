package workload

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anylock/anylock/internal/link"
)

// A bout is one contender's turn at one workload, in a fresh namespace.
type bout struct {
	*entrant
	plan      Plan
	namespace string
	ttl       time.Duration // for the clients opened from now on

	clients []Client
	links   []*link.Link
	holders map[string]*atomic.Int32 // by key

	conns, writes atomic.Int64
}

func (b *bout) record(m Metric, value float64) { b.samples[m] = append(b.samples[m], value) }

func (b *bout) blame(err error) error { return fmt.Errorf("%s: %w", b.Name, err) }

// open returns a client on the machine's own network, unless there is a delay
// to add.
func (b *bout) open(ctx context.Context) (Client, error) {
	if b.plan.Delay > 0 {
		client, _, err := b.openLinked(ctx)
		return client, err
	}
	return b.openOver(ctx, b.dial)
}

// openLinked returns a client that can be cut off.
func (b *bout) openLinked(ctx context.Context) (Client, *link.Link, error) {
	l := link.Over(b.dial)
	l.Delay(link.Both, b.plan.Delay/2)
	b.links = append(b.links, l)
	client, err := b.openOver(ctx, l.Dial)
	return client, l, err
}

func (b *bout) openOver(ctx context.Context, dial link.DialFunc) (Client, error) {
	client, err := b.Open(ctx, Env{Namespace: b.namespace, Dial: dial, TTL: b.ttl})
	if err != nil {
		return nil, err
	}
	b.clients = append(b.clients, client)
	return client, nil
}

func (b *bout) close() {
	for _, l := range b.links {
		l.Heal()
	}
	var closing sync.WaitGroup
	for _, client := range b.clients {
		closing.Go(client.Close)
	}
	closing.Wait()
	for _, l := range b.links {
		l.Drain(100 * time.Millisecond)
		l.Close()
	}
	b.clients, b.links = nil, nil
}

func (b *bout) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if tcp, ok := conn.(*net.TCPConn); ok {
		b.conns.Add(1)
		return &countedConn{TCPConn: tcp, bout: b}, nil
	}
	return conn, err
}

// A countedConn keeps the methods of a TCP connection, so that drivers do what
// they would do with one.
type countedConn struct {
	*net.TCPConn
	bout   *bout
	closed atomic.Bool
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.bout.writes.Add(1)
	return c.TCPConn.Write(p)
}

func (c *countedConn) Close() error {
	if !c.closed.Swap(true) {
		c.bout.conns.Add(-1)
	}
	return c.TCPConn.Close()
}

// A mutex is a contender's Mutex, watched for a second holder.
type mutex struct {
	Mutex
	holders *atomic.Int32
}

// mutexes prepares n mutexes of client, on the keys that key names.
func (b *bout) mutexes(ctx context.Context, client Client, n int, key func(int) string) ([]mutex, error) {
	if b.holders == nil {
		b.holders = map[string]*atomic.Int32{}
	}
	mutexes := make([]mutex, n)
	for i := range mutexes {
		name := key(i)
		m, err := client.Mutex(ctx, name)
		if err != nil {
			return nil, err
		}
		if b.holders[name] == nil {
			b.holders[name] = new(atomic.Int32)
		}
		mutexes[i] = mutex{m, b.holders[name]}
	}
	return mutexes, nil
}

// fresh is mutexes on a new client.
func (b *bout) fresh(ctx context.Context, n int, key func(int) string) ([]mutex, error) {
	client, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	return b.mutexes(ctx, client, n, key)
}

func oneKey(int) string { return "hot" }

func ownKeys(i int) string { return "key-" + strconv.Itoa(i) }

func (m mutex) lock(ctx context.Context) error {
	if err := m.Lock(ctx); err != nil {
		return err
	}
	if m.holders.Add(1) > 1 {
		return ErrOverlap
	}
	return nil
}

func (m mutex) unlock(ctx context.Context) error {
	m.holders.Add(-1)
	return m.Unlock(ctx)
}

// cycles locks and unlocks n times.
func (m mutex) cycles(ctx context.Context, n int) error {
	for range n {
		if err := m.lock(ctx); err != nil {
			return err
		}
		if err := m.unlock(ctx); err != nil {
			return err
		}
	}
	return nil
}
