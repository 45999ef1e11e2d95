// Package seal lets sqltx forbid new locks inside a transaction, where they
// would guard a stale snapshot.
package seal

import "context"

type key struct{}

// With returns a context under which taking a lock fails with reason, unless it
// reuses a hold. A nil reason lifts the seal.
func With(ctx context.Context, reason error) context.Context {
	return context.WithValue(ctx, key{}, reason)
}

// Reason returns why no lock may be taken under ctx, or nil.
func Reason(ctx context.Context) error {
	reason, _ := ctx.Value(key{}).(error)
	return reason
}
