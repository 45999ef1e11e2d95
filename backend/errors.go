package backend

import (
	"errors"
	"fmt"
)

// The errors that the core looks for, with [errors.Is]. It takes any other for
// a refusal that will not pass, such as a wrong password.
var (
	// ErrLocked means that someone else holds the lock.
	ErrLocked = errors.New("held by someone else")

	// ErrUnavailable means that the store did not answer, or cannot for now.
	// The request may or may not have taken effect.
	ErrUnavailable = errors.New("store unavailable")

	// ErrLost means that a hold ended without being unlocked.
	ErrLost = errors.New("lock lost")

	// ErrNotHeld means that there was no such hold to break.
	ErrNotHeld = errors.New("no such hold")

	// ErrNotSent is an ErrUnavailable whose request certainly had no effect: it never
	// left this process, or the store turned it away. The core has nothing to clean up.
	ErrNotSent = fmt.Errorf("%w", ErrUnavailable)
)

// Unavailable wraps cause so that it matches [ErrUnavailable].
func Unavailable(cause error) error {
	if errors.Is(cause, ErrUnavailable) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// NotSent wraps cause so that it matches [ErrNotSent] and [ErrUnavailable].
// If in doubt, use [Unavailable].
func NotSent(cause error) error {
	return fmt.Errorf("%w: %w", ErrNotSent, cause)
}
