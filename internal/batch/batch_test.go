package batch_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/batch"
)

// run submits ops a millisecond apart to a store that takes a second a batch, or
// an hour if it has "slow". The op "gone" is cancelled while it waits.
func run(t *testing.T, b *batch.Batcher[string], ops ...string) (batches []string) {
	t.Helper()
	var mu sync.Mutex
	start := time.Now()
	b.Flush = func(ops []string) {
		mu.Lock()
		batches = append(batches, time.Since(start).String()+" "+strings.Join(ops, ","))
		mu.Unlock()
		if slices.Contains(ops, "slow") {
			time.Sleep(time.Hour)
		}
		time.Sleep(time.Second)
	}
	var wg sync.WaitGroup
	for _, op := range ops {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if op == "gone" {
				time.AfterFunc(100*time.Millisecond, cancel)
			}
			if err := b.Do(ctx, op); errors.Is(err, backend.ErrNotSent) != (op == "gone") {
				t.Errorf("%s: got %v", op, err)
			}
		})
		time.Sleep(time.Millisecond)
	}
	wg.Wait()
	return batches
}

func TestBatches(t *testing.T) {
	for name, tc := range map[string]struct {
		batcher   *batch.Batcher[string]
		ops, want []string
	}{
		"gathers": {&batch.Batcher[string]{}, []string{"a", "gone", "b", "c"}, []string{"0s a", "1s b,c"}},
		"max":     {&batch.Batcher[string]{Max: 2}, []string{"a", "b", "c", "d"}, []string{"0s a", "1s b,c", "2s d"}},
		"lanes":   {&batch.Batcher[string]{Lanes: 2}, []string{"a", "b", "c", "d"}, []string{"0s a", "1ms b", "1s c,d"}},
		"keys": {
			&batch.Batcher[string]{Key: func(op string) string { return op[:1] }},
			[]string{"a", "b1", "b2", "c"},
			[]string{"0s a", "1s b1,c", "2s b2"},
		},
		"stall": {
			&batch.Batcher[string]{Stall: 5 * time.Second, Max: 1},
			[]string{"slow", "b", "c"},
			[]string{"0s slow", "5.001s b", "6.001s c"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := run(t, tc.batcher, tc.ops...); !slices.Equal(got, tc.want) {
					t.Errorf("got %q, want %q", got, tc.want)
				}
			})
		})
	}
}
