package anylock

import "sync"

// workers runs the client's calls to the store, so that no caller is ever stuck
// inside a driver. There are as many as there are jobs. They are reused, the
// latest first, because a new goroutine would have to grow its stack for every call.
type workers struct {
	mu      sync.Mutex    // guards the fields below
	idle    []chan func() // the inboxes of those that have no job
	stopped bool
}

// run starts job without blocking.
func (w *workers) run(job func()) {
	w.mu.Lock()
	last := len(w.idle) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(job)
		return
	}
	inbox := w.idle[last]
	w.idle = w.idle[:last]
	w.mu.Unlock()
	inbox <- job
}

func (w *workers) work(job func()) {
	inbox := make(chan func(), 1)
	for ; job != nil; job = <-inbox {
		job()
		w.rest(inbox)
	}
}

// rest offers a worker for the next job, or ends it.
func (w *workers) rest(inbox chan func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		close(inbox)
	} else {
		w.idle = append(w.idle, inbox)
	}
}

// dismiss ends the workers that are idle now.
func (w *workers) dismiss() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, inbox := range w.idle {
		close(inbox)
	}
	w.idle = nil
}

// stop has every worker end with its job, also those that start later.
func (w *workers) stop() {
	w.mu.Lock()
	w.stopped = true
	w.mu.Unlock()
	w.dismiss()
}
