package workload

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anylock/anylock/internal/nap"
)

// spread has 64 goroutines of one client lock and unlock a key each.
func spread(ctx context.Context, b *bout) error {
	mutexes, err := b.fresh(ctx, 64, ownKeys)
	if err != nil {
		return err
	}
	t, err := b.race(ctx, mutexes, b.plan.Window, 0)
	if err != nil {
		return err
	}
	b.record(SpreadRate, t.rate)
	b.record(SpreadWrites, t.writesPerGrant)
	b.record(SpreadConns, t.conns)
	return nil
}

// hot has 8 clients of 8 goroutines take one key, for a millisecond at a time.
func hot(ctx context.Context, b *bout) error {
	var mutexes []mutex
	for range 8 {
		more, err := b.fresh(ctx, 8, oneKey)
		if err != nil {
			return err
		}
		mutexes = append(mutexes, more...)
	}
	t, err := b.race(ctx, mutexes, 3*b.plan.Window, time.Millisecond)
	if err != nil {
		return err
	}
	b.record(HotRate, t.rate)
	b.record(HotP50, quantile(t.waits, 0.5))
	b.record(HotP99, quantile(t.waits, 0.99))
	b.record(HotMax, quantile(t.waits, 1))
	b.record(HotJain, jain(t.grants))
	b.record(HotWrites, t.writesPerGrant)
	b.record(HotConns, t.conns)
	return nil
}

// crowd compares the cost of a grant with 1,000 waiters, on 10 clients, to that
// with 100.
func crowd(ctx context.Context, b *bout) error {
	var mutexes []mutex
	for range 10 {
		more, err := b.fresh(ctx, 100, oneKey)
		if err != nil {
			return err
		}
		mutexes = append(mutexes, more...)
	}
	var few []mutex
	for i := 0; i < len(mutexes); i += 10 {
		few = append(few, mutexes[i])
	}
	small, err := b.race(ctx, few, b.plan.Window, 0)
	if err != nil {
		return err
	}
	large, err := b.race(ctx, mutexes, b.plan.Window, 0)
	if err != nil {
		return err
	}
	b.record(CrowdGrowth, small.rate/large.rate)
	return nil
}

// A tally is what happened in a window.
type tally struct {
	grants []int     // by goroutine
	waits  []float64 // in ms, with those that the window's end cut short

	rate, writesPerGrant, conns float64
}

// race gives each mutex a goroutine that locks it again and again. The window
// opens after a warm-up, in which pools and queues fill.
func (b *bout) race(ctx context.Context, mutexes []mutex, window, work time.Duration) (tally, error) {
	start := time.Now().Add(window / 4)
	end := start.Add(window)
	group, ctx := errgroup.WithContext(ctx)
	wait, cancel := context.WithDeadline(ctx, end)
	defer cancel()

	t := tally{grants: make([]int, len(mutexes))}
	waits := make([][]float64, len(mutexes))
	for i, m := range mutexes {
		group.Go(func() error {
			var timer nap.Timer
			defer timer.Close()
			sleep := timer.Sleep
			if b.plan.Simulated {
				sleep = time.Sleep
			}
			for asked := time.Now(); asked.Before(end); asked = time.Now() {
				err := m.lock(wait)
				now := time.Now()
				if now.After(start) && work > 0 {
					waits[i] = append(waits[i], in(time.Millisecond, min(now.Sub(asked), end.Sub(asked))))
				}
				if err != nil {
					if ranOut(wait, err) {
						return nil
					}
					return err
				}
				if now.After(start) && now.Before(end) {
					t.grants[i]++
				}
				if work > 0 {
					sleep(work)
				}
				if err := m.unlock(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}

	pause(ctx, time.Until(start))
	writes := -b.writes.Load()
	pause(ctx, window*9/10)
	t.conns = float64(b.conns.Load()) // before the waiters hang up
	<-wait.Done()
	writes += b.writes.Load()
	if err := group.Wait(); err != nil {
		return t, err
	}

	total := 0
	for _, n := range t.grants {
		total += n
	}
	if total == 0 {
		return t, errors.New("no lock was granted in a whole window: make the window longer")
	}
	t.waits = slices.Concat(waits...)
	t.rate = float64(total) / window.Seconds()
	t.writesPerGrant = float64(writes) / float64(total)
	return t, nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
