package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// What a history can be guilty of.
var (
	errOverlap    = errors.New("two holders at once")
	errTokenOrder = errors.New("a token is out of order")
)

// A span is a stretch of time, ends included.
type span struct{ start, end time.Time }

func (s span) meets(o span) bool { return !s.start.After(o.end) && !o.start.After(s.end) }

// A hold is the record of one lease.
type hold struct {
	key    string
	client int
	worker int // below 64; it has one hold at a time
	shared bool
	token  int64

	asked time.Time // before Lock was called
	live  span      // from the return of Lock, to Unlock or ValidUntil, whichever was first

	// exposed, unless zero, is when an injected event may have made the store end
	// the hold. From then on the lease promises nothing.
	exposed time.Time

	accesses []access
}

// An access is one use of the key's register.
type access struct {
	span
	accepted bool
}

// expose notes an event that can end holds, if it could have hit this one.
func (h *hold) expose(event span) {
	if event.meets(span{h.asked, h.live.end}) && (h.exposed.IsZero() || event.start.Before(h.exposed)) {
		h.exposed = slices.MaxFunc([]time.Time{event.start, h.asked}, time.Time.Compare)
	}
}

// promised returns when the hold certainly kept others out. It ends before it
// starts if the store may have ended the hold before Lock returned.
func (h *hold) promised() span {
	if h.exposed.IsZero() {
		return h.live
	}
	return span{h.live.start, h.exposed}
}

func (h *hold) excludes(o *hold) bool { return !h.shared || !o.shared }

func (h *hold) String() string {
	mode := "writer"
	if h.shared {
		mode = "reader"
	}
	return fmt.Sprintf("%s %d of client %d, token %d", mode, h.worker, h.client, h.token)
}

// A history is the record of a randomised run.
type history struct {
	began time.Time

	mu    sync.Mutex // guards holds, until the run is over
	holds []*hold

	// amnesia, unless zero, is when the store was allowed to forget its tokens.
	amnesia span
}

func (hs *history) add(h *hold) {
	if h.live.end.Before(h.live.start) { // it ran out while its holder waited for a CPU
		h.live.start = h.live.end
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.holds = append(hs.holds, h)
}

// byKey returns the holds of each key, in the order in which Lock returned them.
func (hs *history) byKey() map[string][]*hold {
	slices.SortFunc(hs.holds, func(a, b *hold) int { return a.live.start.Compare(b.live.start) })
	keys := map[string][]*hold{}
	for _, h := range hs.holds {
		keys[h.key] = append(keys[h.key], h)
	}
	return keys
}

// check returns an error unless a correct lock could have made the history. It
// saves a picture of each key's first fault in the folder for temporary files.
func (hs *history) check() (err error) {
	for key, holds := range hs.byKey() {
		err = errors.Join(err, during(fmt.Sprintf("key %q", key), hs.checkKey(holds)))
	}
	return err
}

func (hs *history) checkKey(holds []*hold) error {
	const patience = time.Minute
	for _, window := range windows(holds, 200) {
		ops := hs.operations(window)
		switch porcupine.CheckOperationsTimeout(lockModel, ops, patience) {
		case porcupine.Ok:
		case porcupine.Unknown:
			return fmt.Errorf("the checker reached no verdict in %v", patience)
		case porcupine.Illegal:
			return fmt.Errorf("%w\n%s", hs.explain(window), draw(ops, patience))
		}
	}
	return nil
}

// windows cuts the holds of a key into pieces, because the checker's memory
// grows with the square of their number. Any part of a correct history is
// correct, so this raises no false alarm. Nor does it hide a fault: a window has
// its n new holds, the n before them, the writer before those, which links the
// order of tokens, and every older hold that was still live.
func windows(holds []*hold, n int) (all [][]*hold) {
	for fresh := 0; fresh < len(holds); fresh += n {
		first := max(fresh-n, 0)
		for first > 0 && holds[first].shared {
			first--
		}
		var window []*hold
		for _, h := range holds[:first] {
			if !h.live.end.Before(holds[fresh].live.start) {
				window = append(window, h)
			}
		}
		all = append(all, append(window, holds[first:min(fresh+n, len(holds))]...))
	}
	return all
}

// explain names two holds to blame in a window that the model refused.
func (hs *history) explain(window []*hold) error {
	var misordered error
	for i, b := range window {
		for _, a := range slices.Backward(window[:i]) {
			if !a.excludes(b) || b.promised().end.Before(b.live.start) {
				continue
			}
			pair := func(fault error) error { return fmt.Errorf("%w: %s, then %s", fault, hs.describe(a), hs.describe(b)) }
			if a.promised().end.After(b.live.start) {
				return pair(errOverlap)
			}
			if misordered == nil && b.token <= a.token && !hs.amnesia.meets(span{a.asked, b.live.start}) {
				misordered = pair(errTokenOrder)
			}
		}
	}
	return cmp.Or(misordered, errors.New("no order of these grants fits both their times and their tokens"))
}

func (hs *history) describe(h *hold) string {
	return fmt.Sprintf("%v (live from %.4fs to %.4fs)", h, h.live.start.Sub(hs.began).Seconds(), h.live.end.Sub(hs.began).Seconds())
}

// excuses counts what a correct history got away with: the holds that were
// granted beside an exposed one, and those with a token that was too low.
func (hs *history) excuses() (overlaps, lowTokens int) {
	for _, holds := range hs.byKey() {
		var live []*hold
		var floor int64 // the top token of the writers from before the amnesia
		for _, h := range holds {
			live = slices.DeleteFunc(live, func(o *hold) bool { return !o.live.end.After(h.live.start) })
			if slices.ContainsFunc(live, h.excludes) {
				overlaps++
			}
			live = append(live, h)

			switch {
			case h.live.start.Before(hs.amnesia.start) && !h.shared:
				floor = max(floor, h.token)
			case h.asked.After(hs.amnesia.start) && h.token <= floor:
				lowTokens++
			}
		}
	}
	return overlaps, lowTokens
}

// draw saves a picture of ops, and says where.
func draw(ops []porcupine.Operation, patience time.Duration) string {
	_, info := porcupine.CheckOperationsVerbose(lockModel, ops, patience)
	f, err := os.CreateTemp("", "anylock-history-*.html")
	if err == nil {
		err = errors.Join(porcupine.Visualize(lockModel, info, f), f.Close())
	}
	if err != nil {
		return "no picture: " + err.Error()
	}
	return "picture: " + f.Name()
}
