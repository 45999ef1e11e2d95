//go:build !linux

package link

import "time"

// A napper sleeps for short times.
type napper struct{}

func (*napper) nap(d time.Duration) { time.Sleep(d) }
func (*napper) close()              {}
