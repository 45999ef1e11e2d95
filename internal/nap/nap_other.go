//go:build !linux

package nap

import "time"

// A Timer is for one goroutine. Its zero value is ready to use.
type Timer struct{}

// Sleep returns after d.
func (*Timer) Sleep(d time.Duration) { time.Sleep(d) }

// Close frees the timer.
func (*Timer) Close() {}
