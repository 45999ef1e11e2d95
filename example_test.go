package anylock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/memory"
)

// open stands for the program's one call to anylock.Open.
func open(opts ...anylock.ClientOption) (context.Context, *anylock.Client) {
	ctx := context.Background()
	client, err := anylock.New(ctx, memory.New(), opts...)
	if err != nil {
		log.Fatal(err)
	}
	return ctx, client
}

func deposit(_ context.Context, account, amount int) error {
	fmt.Printf("deposited %d into account %d\n", amount, account)
	return nil
}

func Example() {
	ctx := context.Background()
	client, err := anylock.Open(ctx, "mem://bank") // or redis://localhost:6379, etcd://..., mysql://...
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = anylock.Do(ctx, client, "account:42", func(ctx context.Context) error {
		return deposit(ctx, 42, 500) // if we are cut off, ctx ends before anyone else is granted the lock
	}, anylock.Wait(3*time.Second))
	fmt.Println(err)
	// Output:
	// deposited 500 into account 42
	// <nil>
}

func ExampleOpen() {
	client, err := anylock.Open(context.Background(), "mem://?namespace=billing&ttl=30s",
		anylock.WithDefaults(anylock.Wait(5*time.Second), anylock.MaxHold(time.Minute)))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.TTL())
	// Output: 30s
}

func ExampleNew() {
	store := memory.New() // or redis.New(rdb), mysql.New(db), etcd.New(cli)
	client, err := anylock.New(context.Background(), store, anylock.WithTTL(5*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.TTL(), client.Guarantees().Ordered)
	// Output: 5s true
}

func ExampleRequire() {
	_, err := anylock.Open(context.Background(), "mem://", anylock.Require(anylock.Guarantees{Distributed: true}))
	fmt.Println(errors.Is(err, errors.ErrUnsupported))
	// Output: true
}

func ExampleClient_Lock() {
	ctx, client := open()
	defer client.Close()

	lease, err := client.Lock(ctx, "account:42")
	if err != nil {
		fmt.Println(err)
		return
	}
	err = deposit(lease.Context(), 42, 500)
	fmt.Println(errors.Join(err, lease.Unlock(ctx)))
	// Output:
	// deposited 500 into account 42
	// <nil>
}

func ExampleClient_TryLock() {
	ctx, client := open()
	defer client.Close()

	if lease, err := client.TryLock(ctx, "report"); err == nil {
		defer lease.Unlock(ctx)
	}
	_, err := client.TryLock(ctx, "report")
	fmt.Println(errors.Is(err, anylock.ErrLocked), err)
	// Output: true anylock: lock "report": held by someone else
}

func ExampleClient_Inspect() {
	ctx, client := open()
	defer client.Close()

	_ = anylock.Do(ctx, client, "deploy", func(ctx context.Context) error {
		status, err := client.Inspect(ctx, "deploy")
		for _, holder := range status.Holders {
			fmt.Println(status.Name, "is held by", holder.Label)
		}
		return err
	}, anylock.Label("release 1.4"))
	// Output: anylock:deploy is held by release 1.4
}

func ExampleClient_Release() {
	ctx, client := open()
	defer client.Close()

	err := anylock.Do(ctx, client, "export", func(work context.Context) error {
		id := anylock.LeaseFrom(work, "export").ID()
		return client.Release(ctx, "export", id) // any process that knows the id can do this
	})
	fmt.Println(errors.Is(err, anylock.ErrLost))
	// Output: true
}

func ExampleClient_Break() {
	ctx, client := open()
	defer client.Close()

	fmt.Println(client.Break(ctx, "export"))
	// Output: anylock: break "export": no such hold
}

func ExampleDo() {
	ctx, client := open()
	defer client.Close()

	err := anylock.Do(ctx, client, "account:42", func(ctx context.Context) error {
		return deposit(ctx, 42, 500)
	}, anylock.Wait(3*time.Second))
	switch {
	case errors.Is(err, anylock.ErrLost):
		fmt.Println("the work ran, but not all of it under the lock")
	case errors.Is(err, anylock.ErrLocked), errors.Is(err, anylock.ErrUnavailable):
		fmt.Println("the work did not run")
	}
	// Output: deposited 500 into account 42
}

func ExampleDoAll() {
	ctx, client := open()
	defer client.Close()

	// A transfer the other way may run at the same time: the order does not matter.
	_ = anylock.DoAll(ctx, client, []string{"account:7", "account:3"}, func(ctx context.Context) error {
		return errors.Join(deposit(ctx, 7, -20), deposit(ctx, 3, 20))
	})
	// Output:
	// deposited -20 into account 7
	// deposited 20 into account 3
}

func ExampleCall() {
	ctx, client := open()
	defer client.Close()

	last := 99
	fmt.Println(anylock.Call(ctx, client, "invoice-number", func(context.Context) (int, error) {
		last++
		return last, nil
	}))
	// Output: 100 <nil>
}

func ExampleWrap() {
	ctx, client := open()
	defer client.Close()

	refresh := anylock.Wrap(client,
		func(user string) string { return "session:" + user },
		func(_ context.Context, user string) (string, error) { return "refreshed " + user, nil })
	fmt.Println(refresh(ctx, "admin"))
	// Output: refreshed admin <nil>
}

func ExampleScope() {
	ctx, client := open(anylock.WithObserver(anylock.Observer{
		Released: func(_ context.Context, e anylock.Event) { fmt.Println("released", e.Key) },
	}))
	defer client.Close()

	_ = anylock.Scope(ctx, func(ctx context.Context) error {
		fmt.Println("begin")
		err := anylock.Do(ctx, client, "account:42", func(ctx context.Context) error { return deposit(ctx, 42, 500) })
		fmt.Println("commit")
		return err
	})
	// Output:
	// begin
	// deposited 500 into account 42
	// commit
	// released account:42
}

func ExampleLeaseFrom() {
	ctx, client := open()
	defer client.Close()

	token := func(ctx context.Context) (int64, error) { return anylock.LeaseFrom(ctx, "ledger").Token(), nil }
	first, _ := anylock.Call(ctx, client, "ledger", token)
	second, _ := anylock.Call(ctx, client, "ledger", token)
	fmt.Println(second > first)
	// Output: true
}

func ExampleMaxHold() {
	ctx, client := open()
	defer client.Close()

	fmt.Println(anylock.Do(ctx, client, "import", func(ctx context.Context) error {
		<-ctx.Done() // work that hangs
		return nil
	}, anylock.MaxHold(50*time.Millisecond)))
	// Output: anylock: hold "import": lock lost: it reached its MaxHold
}

func ExampleMinHold() {
	ctx, client := open()
	defer client.Close()

	for node := range 3 { // each node's clock strikes at a slightly different time
		_ = anylock.Do(ctx, client, "nightly", func(context.Context) error {
			fmt.Println("node", node, "runs the job")
			return nil
		}, anylock.MinHold(time.Second))
	}
	// Output: node 0 runs the job
}

func ExampleReentrant() {
	ctx, client := open()
	defer client.Close()

	pay := func(ctx context.Context) error {
		return anylock.Do(ctx, client, "account:42", func(ctx context.Context) error {
			return deposit(ctx, 42, 500)
		}, anylock.Reentrant())
	}
	_ = anylock.Do(ctx, client, "account:42", pay)
	// Output: deposited 500 into account 42
}

func ExampleShared() {
	ctx, client := open()
	defer client.Close()

	for range 2 {
		if reader, err := client.TryLock(ctx, "catalogue", anylock.Shared()); err == nil {
			defer reader.Unlock(ctx)
			fmt.Println("reading")
		}
	}
	_, err := client.TryLock(ctx, "catalogue")
	fmt.Println(err)
	// Output:
	// reading
	// reading
	// anylock: lock "catalogue": held by someone else
}

func ExampleWithObserver() {
	ctx, client := open(anylock.WithObserver(anylock.Observer{
		Granted:  func(_ context.Context, e anylock.Event) { fmt.Println("granted", e.Key) },
		Released: func(_ context.Context, e anylock.Event) { fmt.Println("released", e.Key) },
	}))
	defer client.Close()

	_ = anylock.Do(ctx, client, "account:42", func(ctx context.Context) error { return deposit(ctx, 42, 500) })
	// Output:
	// granted account:42
	// deposited 500 into account 42
	// released account:42
}
