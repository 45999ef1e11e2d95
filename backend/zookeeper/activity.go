package zookeeper

import (
	"slices"
	"time"
)

// An activity works out, from the requests on one socket, the last time at which
// the leader must have restarted the session's timer.
//
// A read or a write marks the session as active on the server that takes it. A
// follower passes its marks on only when the leader pings it, twice a tick, and
// may be cut off before that. But a write travels the same ordered link, so one
// that is sent half a tick after a request was answered, and commits, has that
// request's mark ahead of it. A session timeout is at least two ticks, unless
// minSessionTimeout was lowered, so a quarter of it covers half a tick.
type activity struct {
	timeout  time.Duration
	reported time.Time // the leader has restarted the timer since
	last     time.Time // of the latest answer
	marks    []mark    // that the leader may not have yet, oldest first
}

type mark struct {
	sent time.Time
	due  time.Time // a write sent from now on proves that the leader has the mark
}

// answered notes a read or a write.
func (a *activity) answered(sent, now time.Time) {
	a.last = now
	due := now.Add(a.timeout / 4)
	if n := len(a.marks); n == 0 || due.After(a.marks[n-1].due) {
		// Falling due a little late lets the next requests share this mark.
		a.marks = append(a.marks, mark{sent: sent, due: due.Add(a.timeout / 100)})
	} else if m := &a.marks[n-1]; sent.After(m.sent) {
		m.sent = sent
	}
}

// committed notes a write that a quorum confirmed, and returns the earliest time
// at which the session can expire.
func (a *activity) committed(sent time.Time) time.Time {
	n := 0
	for ; n < len(a.marks) && !a.marks[n].due.After(sent); n++ {
		if a.marks[n].sent.After(a.reported) {
			a.reported = a.marks[n].sent
		}
	}
	a.marks = slices.Delete(a.marks, 0, n)
	return a.reported.Add(a.timeout)
}
