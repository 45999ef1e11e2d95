package census

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestCountsOnlyItsOwnDescendants(t *testing.T) {
	stop := make(chan struct{})
	var started sync.WaitGroup
	park := func() { started.Done(); <-stop }

	ours, theirs := New(), New()
	started.Add(5)
	ours.Do(t.Context(), func(context.Context) {
		go func() {
			go park()
			go park()
			park()
		}()
	})
	theirs.Do(t.Context(), func(context.Context) { go park() })
	go park()
	started.Wait()

	if n, stacks := ours.Alive(); n != 3 || !strings.Contains(stacks, t.Name()) {
		t.Errorf("Alive = %d, want 3 with their stacks:\n%s", n, stacks)
	}
	close(stop)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		n, stacks := ours.Alive()
		if n == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("Alive = %d after all have ended:\n%s", n, stacks)
		}
	}
}
