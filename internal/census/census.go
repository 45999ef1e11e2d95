// Package census finds the goroutines that one piece of work has left behind,
// while others run in the same process.
//
// It marks them with a profiler label, which a goroutine inherits from the one
// that starts it. The callback of a [time.AfterFunc] inherits nothing, so it and
// its offspring are not seen.
package census

import (
	"context"
	"crypto/rand"
	"runtime/pprof"
	"strconv"
	"strings"
)

const label = "anylock.census"

// A Census is a set of goroutines.
type Census struct{ id string }

// New returns an empty set.
func New() Census { return Census{id: rand.Text()} }

// Do calls fn. Every goroutine that descends from the call joins the set.
func (c Census) Do(ctx context.Context, fn func(context.Context)) {
	pprof.Do(ctx, pprof.Labels(label, c.id), fn)
}

// Apart calls fn, and keeps the goroutines that descend from the call out of the
// caller's set.
func Apart(ctx context.Context, fn func(context.Context) error) (err error) {
	New().Do(ctx, func(ctx context.Context) { err = fn(ctx) })
	return err
}

// Alive returns how many goroutines of the set are running, and their stacks.
// That includes callers of Do, until it returns.
func (c Census) Alive() (n int, stacks string) {
	var profile, ours strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes every write

	// After the heading, each paragraph is "COUNT @ ADDRESSES", labels and a stack.
	_, body, _ := strings.Cut(profile.String(), "\n")
	for group := range strings.SplitSeq(body, "\n\n") {
		if strings.Contains(group, strconv.Quote(c.id)) {
			field, _, _ := strings.Cut(group, " ")
			count, _ := strconv.Atoi(field)
			n += max(count, 1)
			ours.WriteString(group + "\n\n")
		}
	}
	return n, ours.String()
}
