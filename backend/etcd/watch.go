package etcd

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

// A watch outlives its last waiter, so that a hot key does not set one up for
// each grant, but not for long, and only so many do.
const (
	linger       = 500 * time.Millisecond
	maxLingering = 16
)

var errWatchEnded = errors.New("the etcd watch ended")

// watches has one watch for each lock that the client waits for.
type watches struct {
	ctx     context.Context // ends them all
	cluster cluster
	running sync.WaitGroup

	mu        sync.Mutex // guards the fields below, each watch's waiters and each waiter's deletions
	byPrefix  map[prefix]*watch
	lingering map[*watch]*time.Timer // those without waiters
	stream    int                    // names the gRPC stream for new watches
}

// A watch reports the deletions in one line, from its start on.
type watch struct {
	prefix  prefix
	ctx     context.Context // ends with the watch
	stop    context.CancelCauseFunc
	started chan struct{}
	waiters map[*waiter]bool
}

// A waiter collects the deletions that a watch reports.
type waiter struct {
	watch     *watch
	deletions []*mvccpb.KeyValue
	wake      chan struct{}
}

func newWatches(ctx context.Context, cl cluster) *watches {
	return &watches{ctx: ctx, cluster: cl, byPrefix: map[prefix]*watch{}, lingering: map[*watch]*time.Timer{}}
}

// start watches p, if that is not under way, and waits until etcd has begun.
// The waiter, unless nil, keeps the watch going even if ctx ended first.
func (ws *watches) start(ctx context.Context, p prefix) (*waiter, error) {
	ws.mu.Lock()
	if err := ws.ctx.Err(); err != nil {
		ws.mu.Unlock()
		return nil, err
	}
	w := ws.byPrefix[p]
	if w == nil {
		w = &watch{prefix: p, started: make(chan struct{}), waiters: map[*waiter]bool{}}
		w.ctx, w.stop = context.WithCancelCause(ws.ctx)
		ws.byPrefix[p] = w
		stream := ws.stream
		ws.running.Go(func() { ws.end(w, stream, ws.run(w, stream)) })
	}
	wt := ws.join(w)
	ws.mu.Unlock()

	select {
	case <-w.started:
		return wt, nil
	case <-w.ctx.Done():
		return wt, context.Cause(w.ctx)
	case <-ctx.Done():
		return wt, ctx.Err()
	}
}

// follow replaces old, which may be nil, by a waiter that will get every
// deletion in p from now on. It returns nil if no watch can promise that.
func (ws *watches) follow(p prefix, old *waiter) *waiter {
	defer ws.leave(old)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byPrefix[p]
	if w == nil {
		return nil
	}
	select {
	case <-w.started:
		return ws.join(w)
	default:
		return nil
	}
}

// join adds a waiter to w. ws.mu is held.
func (ws *watches) join(w *watch) *waiter {
	ws.stopLingering(w)
	wt := &waiter{watch: w, wake: make(chan struct{}, 1)}
	w.waiters[wt] = true
	return wt
}

// leave takes wt, which may be nil, off its watch.
func (ws *watches) leave(wt *waiter) {
	if wt == nil {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := wt.watch
	delete(w.waiters, wt)
	if len(w.waiters) > 0 || ws.byPrefix[w.prefix] != w {
		return
	}
	if len(ws.lingering) == maxLingering {
		ws.remove(w, errWatchEnded)
		return
	}
	ws.lingering[w] = time.AfterFunc(linger, func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if len(w.waiters) == 0 {
			ws.remove(w, errWatchEnded)
		}
	})
}

// next waits for deletions. It returns none if ctx or the watch ends first.
func (ws *watches) next(ctx context.Context, wt *waiter) []*mvccpb.KeyValue {
	select {
	case <-wt.wake:
	case <-wt.watch.ctx.Done():
		return nil
	case <-ctx.Done():
		return nil
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	select {
	case <-wt.wake: // rung again for deletions that are taken now
	default:
	}
	deletions := wt.deletions
	wt.deletions = nil
	return deletions
}

// run passes the deletions of w to its waiters until it ends, and returns why.
func (ws *watches) run(w *watch, stream int) error {
	cli, err := ws.cluster.client()
	if err != nil {
		return err
	}
	// The driver puts watches with equal metadata on one stream. Without
	// WithRequireLeader, a member that is cut off would just stay silent.
	ctx := metadata.AppendToOutgoingContext(clientv3.WithRequireLeader(w.ctx), "anylock-stream", strconv.Itoa(stream))
	for resp := range cli.Watch(ctx, string(w.prefix), clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithCreatedNotify()) {
		if err := resp.Err(); err != nil {
			return err
		}
		if resp.Created {
			close(w.started)
		}
		if len(resp.Events) > 0 {
			ws.deliver(w, resp.Events)
		}
	}
	return cmp.Or(context.Cause(w.ctx), errWatchEnded)
}

// deliver hands over events all at once: a revoked lease takes the entry ahead
// and the waiter's own in one revision, and it must not see just the first.
func (ws *watches) deliver(w *watch, events []*clientv3.Event) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for wt := range w.waiters {
		for _, e := range events {
			wt.deletions = append(wt.deletions, e.Kv)
		}
		select {
		case wt.wake <- struct{}{}:
		default:
		}
	}
}

// end removes a watch whose run is over. If it failed, later ones get a new
// stream, since a stream keeps the auth token that it was opened with.
func (ws *watches) end(w *watch, stream int, cause error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.ctx.Err() == nil && stream == ws.stream {
		ws.stream++
	}
	ws.remove(w, cause)
}

// remove stops w. ws.mu is held.
func (ws *watches) remove(w *watch, cause error) {
	w.stop(cause)
	ws.stopLingering(w)
	if ws.byPrefix[w.prefix] == w {
		delete(ws.byPrefix, w.prefix)
	}
}

// stopLingering cancels the timer of w, if it has one. ws.mu is held.
func (ws *watches) stopLingering(w *watch) {
	if timer := ws.lingering[w]; timer != nil {
		timer.Stop()
		delete(ws.lingering, w)
	}
}

// wait returns when all watches have ended. ws.ctx has.
func (ws *watches) wait() {
	ws.mu.Lock() // a start that saw ws.ctx alive is done with running
	for _, w := range ws.byPrefix {
		ws.remove(w, errClosed)
	}
	ws.mu.Unlock()
	ws.running.Wait()
}
