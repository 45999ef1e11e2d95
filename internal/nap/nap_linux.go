package nap

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Timer is for one goroutine. Its zero value is ready to use.
type Timer struct {
	fd   int
	file *os.File
}

// Sleep returns after d.
func (t *Timer) Sleep(d time.Duration) {
	if t.sleep(d) != nil {
		time.Sleep(d)
	}
}

func (t *Timer) sleep(d time.Duration) error {
	if t.file == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return err
		}
		t.fd, t.file = fd, os.NewFile(uintptr(fd), "timerfd")
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}

// Close frees the timer.
func (t *Timer) Close() {
	if t.file != nil {
		_ = t.file.Close()
	}
}
