// Package nap sleeps for short times, more exactly than [time.Sleep].
//
// On Linux the runtime rounds what is left of a sleep up to whole milliseconds
// each time that the network wakes it. So a sleep of one millisecond takes up to
// two, depending on what other goroutines receive meanwhile. A timerfd wakes the
// poller on time, and neither spins nor takes up a thread.
package nap
