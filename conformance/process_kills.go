package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const killProcesses = 20

// A fate is what happens to a process in one turn at the lock.
type fate int

const (
	survives fate = iota
	diesWaiting
	diesHolding
)

// deaths are those of one round.
var deaths = []fate{diesHolding, diesHolding, diesWaiting, diesWaiting, diesWaiting, diesWaiting}

// drawFates returns rounds of turns with random kills, between two without. A
// kill can stall the key for a TTL, which is why there are not more.
func drawFates(rounds int) []fate {
	calm := make([]fate, killProcesses)
	fates := slices.Clone(calm)
	for range rounds {
		round := slices.Clone(calm)
		copy(round, deaths)
		rand.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		fates = append(fates, round...)
	}
	return append(fates, calm...)
}

// Processes read and write one key, and each that is killed is replaced.
func randomKills(ctx context.Context, t *trial) error {
	children := make([]*process, killProcesses)
	defer func() {
		for _, p := range children {
			if p != nil {
				p.kill()
			}
		}
	}()
	var starting errgroup.Group
	starting.SetLimit(2) // starting a process is the hard work here
	for i := range children {
		starting.Go(func() (err error) {
			children[i], err = t.spawn(ctx)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return err
	}

	rounds := t.size(1, 15)
	hs, fates, wait := &history{began: time.Now()}, drawFates(rounds), 3*t.patience()
	if !t.guarantees.Ordered { // one waiter may be passed over until the last kill
		wait += t.ttls(float64(rounds * len(deaths)))
	}
	var turns, kills atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for i := range children {
		group.Go(func() (err error) {
			for n := turns.Add(1) - 1; n < int64(len(fates)); n = turns.Add(1) - 1 {
				h := &hold{key: key, client: i, worker: i, shared: t.guarantees.Shared && rand.N(2) == 0}
				if err := t.turnIn(ctx, children[i], fates[n], wait, h, hs); err != nil {
					return err
				}
				if fates[n] != survives {
					kills.Add(1)
					if children[i], err = t.spawn(ctx); err != nil {
						return err
					}
				}
			}
			return children[i].do(ctx, childOrder{Verb: childClose})
		})
	}
	err := group.Wait()
	if err := hs.check(); err != nil {
		return breach{err}
	}
	readers := len(slices.DeleteFunc(slices.Clone(hs.holds), func(h *hold) bool { return !h.shared }))
	t.note = fmt.Sprintf("%d processes had %d turns as writers and %d as readers, and %d were killed",
		killProcesses, len(hs.holds)-readers, readers, kills.Load())
	return err
}

// turnIn has a child take one turn at the lock, and adds its hold to hs. All
// times are ours, and err on the side of a shorter hold.
func (t *trial) turnIn(ctx context.Context, p *process, f fate, wait time.Duration, h *hold, hs *history) error {
	lock := childOrder{Verb: childLock, Key: h.key, Shared: h.shared, Wait: wait}
	if f == diesWaiting { // or asking, or just granted
		p.send(lock)
		pause(ctx, rand.N(t.ttl/50))
		p.kill()
		return nil
	}

	h.asked = time.Now()
	if err := p.do(ctx, lock); err != nil {
		return during("waiting for the lock in a child process", err)
	}
	h.live.start = time.Now()
	pause(ctx, rand.N(t.ttl/100))
	r, validUntil, err := p.look(ctx)
	if err != nil {
		return err
	}
	h.token, h.live.end = r.Token, slices.MinFunc([]time.Time{time.Now(), validUntil}, time.Time.Compare)
	hs.add(h)

	if f == diesHolding {
		p.kill()
		return nil
	}
	return during("unlocking in a child process", p.do(ctx, childOrder{Verb: childUnlock}))
}
