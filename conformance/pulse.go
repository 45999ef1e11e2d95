package conformance

import (
	"context"
	"sync"
	"time"

	"github.com/anylock/anylock"
)

// A pulse takes and frees one lock again and again over a healthy link. A gap
// between its beats shows that this process, or the store, stood still.
type pulse struct {
	period time.Duration
	stop   func()

	mu    sync.Mutex // guards beats
	beats []time.Time
}

// startPulse takes over client, which stop closes.
func startPulse(ctx context.Context, client *anylock.Client) *pulse {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	p := &pulse{period: client.TTL() / 20, beats: []time.Time{time.Now()}}
	p.stop = func() {
		cancel()
		beating.Wait()
		_ = client.Close()
	}
	beating.Go(func() {
		for pause(ctx, p.period) {
			// Only the time matters here. Errors are for the checks to find.
			if lease, err := client.TryLock(ctx, "pulse"); err == nil {
				_ = lease.Unlock(ctx)
			}
			p.mu.Lock()
			p.beats = append(p.beats, time.Now())
			p.mu.Unlock()
		}
	})
	return p
}

// longestStall returns by how much the slowest beat since start was late.
func (p *pulse) longestStall(start time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	var gap time.Duration
	for i, next := len(p.beats)-1, time.Now(); i >= 0 && next.After(start); i-- {
		gap, next = max(gap, next.Sub(p.beats[i])), p.beats[i]
	}
	return max(gap-p.period, 0).Round(time.Millisecond)
}
