package anylock

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/anylock/anylock/backend"
)

// An Option changes how one lock is taken or held.
type Option func(*options)

type options struct {
	wait      time.Duration
	waitGiven bool      // in the list being applied
	waitFrom  time.Time // when the budget began, if before this call
	maxHold   time.Duration
	minHold   time.Duration
	minGiven  bool // in the list being applied
	label     string
	reentrant bool
	shared    bool
	attended  bool // the caller is sure to unlock, so no scope need
}

const forever = time.Duration(math.MaxInt64)

// Wait limits the wait for another holder to d. The first request to the store
// always completes, so d ≤ 0 is a single try. By default a call waits until its
// context ends.
func Wait(d time.Duration) Option {
	return func(o *options) { o.wait, o.waitGiven = d, true }
}

// MaxHold is a ceiling on the hold, against work that hangs. At d after the
// grant the lock is lost; it is released at Unlock, or TTL/10 later. It does not
// make a lock outlive its process. Zero means no ceiling.
func MaxHold(d time.Duration) Option {
	return func(o *options) { o.maxHold = d }
}

// MinHold keeps the lock until d after the grant, though Unlock returns at once.
// It gives a job to one node per tick, when the job is shorter than the
// difference between the nodes' clocks. The call becomes a try, unless [Wait] is
// given beside it.
func MinHold(d time.Duration) Option {
	return func(o *options) { o.minHold, o.minGiven = d, d > 0 }
}

// Reentrant shares the hold if the context is under a live lease of the same
// key and client; the last Unlock frees it. Goroutines that share that context
// do not exclude each other.
func Reentrant() Option {
	return func(o *options) { o.reentrant = true }
}

// Label sets what [Client.Inspect] shows for the hold, in up to 256 bytes. The
// default is "host:pid".
func Label(label string) Option {
	return func(o *options) { o.label = label }
}

// Shared takes the lock as a reader: beside other readers, never beside a plain
// holder. A reader is granted when only readers are ahead of it, so readers do
// not starve a writer that waits. Without Guarantees.Shared the call fails with
// [errors.ErrUnsupported].
func Shared() Option {
	return func(o *options) { o.shared = true }
}

// waitingSince makes several calls draw on one budget of waiting.
func waitingSince(start time.Time) Option {
	return func(o *options) { o.waitFrom = start }
}

// attended keeps a scope from unlocking the lease as it ends.
func attended(o *options) { o.attended = true }

func defaultOptions() options {
	host, _ := os.Hostname() // a label without the host still serves
	label := host + ":" + strconv.Itoa(os.Getpid())
	return options{wait: forever, label: label[max(0, len(label)-backend.MaxLabelLen):]}
}

// with returns o overridden by opts.
func (o options) with(opts []Option) (options, error) {
	o.waitGiven, o.minGiven = false, false
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if o.minGiven && !o.waitGiven {
		o.wait = 0
	}
	switch {
	case o.maxHold < 0:
		return o, fmt.Errorf("MaxHold(%v) is negative: give a positive duration, or zero for no ceiling", o.maxHold)
	case o.maxHold > 0 && o.minHold > o.maxHold:
		return o, fmt.Errorf("MinHold(%v) is longer than MaxHold(%v): raise the one or lower the other", o.minHold, o.maxHold)
	case len(o.label) > backend.MaxLabelLen:
		return o, fmt.Errorf("the label has %d bytes: shorten it to %d", len(o.label), backend.MaxLabelLen)
	}
	return o, nil
}

func (o options) try() bool { return o.wait <= 0 }

// waitUntil returns when the budget of waiting ends, or zero if it never does.
func (o options) waitUntil() time.Time {
	if o.wait == forever {
		return time.Time{}
	}
	return o.waitFrom.Add(o.wait)
}

// ceiling returns when a hold that begins at start is lost, or zero for never.
func (o options) ceiling(start time.Time) time.Time {
	if o.maxHold == 0 {
		return time.Time{}
	}
	return start.Add(o.maxHold)
}
