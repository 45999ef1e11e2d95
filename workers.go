package anylock

// workers runs the client's calls to the store, so that no caller is ever stuck
// inside a driver. There are as many as there are jobs. They are reused because
// a new goroutine would have to grow its stack for every call.
type workers struct {
	jobs chan func()
	stop <-chan struct{}
}

// run starts job without blocking.
func (w workers) run(job func()) {
	select {
	case w.jobs <- job:
	default:
		go w.work(job)
	}
}

func (w workers) work(job func()) {
	for job != nil {
		job()
		select {
		case job = <-w.jobs:
		case <-w.stop:
			return
		}
	}
}

// dismiss ends the workers that are idle now.
func (w workers) dismiss() {
	for {
		select {
		case w.jobs <- nil:
		default:
			return
		}
	}
}
