// Package anylock is a distributed lock that keeps one contract on whichever
// store you already run: Redis, MySQL, PostgreSQL, etcd, ZooKeeper and more.
//
// Import a backend for its URL schemes, [Open] one [Client] for the program,
// and run work under a lock with [Do]:
//
//	import _ "github.com/anylock/anylock/backend/redis"
//
//	client, err := anylock.Open(ctx, "redis://localhost:6379")
//	...
//	err = anylock.Do(ctx, client, "account:42", func(ctx context.Context) error {
//		return deposit(ctx, 42, 500)
//	}, anylock.Wait(3*time.Second))
//
// The client renews the lock for as long as the work runs. If it is cut off
// from the store, the work's context ends before anyone else can be granted the
// lock.
//
// No lock can stop a holder that was paused from waking up and writing. Where
// that matters, have the resource check [Lease.Token]; package sqltx does so for
// SQL databases.
package anylock
