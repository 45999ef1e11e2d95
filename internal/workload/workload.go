// Package workload measures locks. The same code drives anylock, for the bench
// command, and the libraries that it is compared with.
//
// Contenders take turns in a shuffled order, round after round, and each figure
// is the median of its rounds. So compare figures within a run, not across runs.
// Every workload checks exclusion, and every call gets a cancellable context.
package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"
)

// ErrOverlap means that a contender let two holders in at once.
var ErrOverlap = errors.New("two holders at once")

// A Workload is one way of using locks.
type Workload string

// The workloads. Each is described at the function of its name.
const (
	Solo    Workload = "solo"
	Spread  Workload = "spread"
	Hot     Workload = "hot"
	Handoff Workload = "handoff"
	Recover Workload = "recover"
	Hold    Workload = "hold"
	Crowd   Workload = "crowd"
	CutOff  Workload = "cutoff"
	Cancel  Workload = "cancel"
)

// workloads lacks Solo, which takes all contenders together.
var workloads = map[Workload]struct {
	run  func(context.Context, *bout) error
	once bool // it takes TTLs or counts events, and gains nothing from rounds
}{
	Spread:  {run: spread},
	Hot:     {run: hot},
	Handoff: {run: handoff},
	Crowd:   {run: crowd},
	Recover: {run: recovery, once: true},
	Hold:    {run: hold, once: true},
	CutOff:  {run: cutOff, once: true},
	Cancel:  {run: cancellation, once: true},
}

// A Plan says what to run.
type Plan struct {
	Workloads []Workload
	Rounds    int

	// Window is how long a contender runs in a round. Hot takes three, so that
	// each of its goroutines gets several turns.
	Window time.Duration

	// Delay is added to each round trip.
	Delay time.Duration

	// Simulated says that the clock is that of testing/synctest, which the
	// kernel's exact timers do not move.
	Simulated bool

	// Progress is told what runs next.
	Progress func(string)
}

// A Result has a contender's figures. One that was not measured is absent.
type Result struct {
	Name    string             `json:"name"`
	Figures map[Metric]float64 `json:"figures"`
}

// Run measures the contenders, and returns their results in the same order.
func (p Plan) Run(ctx context.Context, contenders []Contender) ([]Result, error) {
	entrants := make([]*entrant, len(contenders))
	for i, c := range contenders {
		entrants[i] = &entrant{Contender: c, samples: map[Metric][]float64{}}
	}
	for round := range p.Rounds {
		for _, w := range p.Workloads {
			if workloads[w].once && round < p.Rounds-1 {
				continue
			}
			p.Progress(fmt.Sprintf("round %d of %d: %s", round+1, p.Rounds, w))
			if err := p.round(ctx, w, entrants); err != nil {
				return nil, fmt.Errorf("%s workload: %w", w, err)
			}
		}
	}

	results := make([]Result, len(entrants))
	for i, e := range entrants {
		results[i] = Result{Name: e.Name, Figures: map[Metric]float64{}}
		for metric, samples := range e.samples {
			results[i].Figures[metric] = quantile(samples, 0.5)
		}
	}
	return results, nil
}

type entrant struct {
	Contender
	samples map[Metric][]float64
}

func (p Plan) round(ctx context.Context, w Workload, entrants []*entrant) error {
	var bouts []*bout
	for _, i := range mathrand.Perm(len(entrants)) {
		if e := entrants[i]; !slices.Contains(e.Skips, w) {
			b := &bout{entrant: e, plan: p, namespace: "bench-" + strings.ToLower(rand.Text()[:12])}
			defer b.close()
			bouts = append(bouts, b)
		}
	}
	if w == Solo {
		return solo(ctx, p.Window, bouts)
	}
	for _, b := range bouts {
		err := workloads[w].run(ctx, b)
		b.close()
		if err != nil || ctx.Err() != nil {
			return b.blame(errors.Join(err, ctx.Err()))
		}
	}
	return nil
}
