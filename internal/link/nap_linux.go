package link

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A napper sleeps for short times. The runtime rounds an idle sleep up to whole
// milliseconds, which would double a round trip of one. A timerfd wakes the
// poller on time, and neither spins nor takes up a thread.
type napper struct {
	fd    int
	timer *os.File
}

func (n *napper) nap(d time.Duration) {
	if n.napOnTimer(d) != nil {
		time.Sleep(d)
	}
}

func (n *napper) napOnTimer(d time.Duration) error {
	if n.timer == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return err
		}
		n.fd, n.timer = fd, os.NewFile(uintptr(fd), "timerfd")
	}
	if err := unix.TimerfdSettime(n.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := n.timer.Read(expirations[:])
	return err
}

func (n *napper) close() {
	if n.timer != nil {
		_ = n.timer.Close()
	}
}
