// Quota counts calls per client and day, where the day's row may not exist yet.
// Two replicas take 100 calls at once, first with anylock (count.go) and then in
// the other usual ways. It replaces the table anylock_example_quota.
//
//	go run ./examples/quota -db postgres://localhost/test [-url redis://localhost:6379]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anylock/anylock"
	_ "github.com/anylock/anylock/backend/all"
	"github.com/anylock/anylock/examples/internal/database"
)

const calls = 100

// A replica stands for one process of a service.
type replica struct {
	db    *database.DB
	locks *anylock.Client
	mu    sync.Mutex // for withMutex
}

// A way is one approach to counting.
type way struct {
	name       string
	count      func(*replica, context.Context, call) error
	retries    int
	constraint string
}

type call struct {
	client, day string
	fails       bool
}

var errFailed = errors.New("the call failed, and must not count")

func (c call) key() string { return "quota:" + c.client + ":" + c.day }

// serve is the work that a call pays for, in the transaction that counts it.
func (c call) serve() error {
	time.Sleep(time.Millisecond)
	if c.fails {
		return errFailed
	}
	return nil
}

func main() {
	log.SetFlags(0)
	store := flag.String("url", "", "the store to lock on (default $ANYLOCK_URL, or else memory)")
	data := flag.String("db", "", "the MySQL or PostgreSQL `URL` for the data (default: the store)")
	compare := flag.Bool("compare", true, "run the alternatives too")
	flag.Parse()

	ways := []way{{name: "anylock", count: (*replica).withAnylock}}
	if *compare {
		ways = append(ways, alternatives...)
	}
	url := cmp.Or(*store, os.Getenv("ANYLOCK_URL"), "mem://quota")
	if err := run(context.Background(), url, cmp.Or(*data, url), ways); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, store, data string, ways []way) error {
	var replicas []*replica
	for range 2 {
		db, err := database.Open(data)
		if err != nil {
			return err
		}
		defer db.Close()
		locks, err := anylock.Open(ctx, store)
		if err != nil {
			return err
		}
		defer locks.Close()
		replicas = append(replicas, &replica{db: db, locks: locks})
	}
	for _, failing := range []int{0, calls / 2} {
		fmt.Printf("%d calls, of which %d fail and roll back: want %d, in one row.\n", calls, failing, calls-failing)
		fmt.Printf("  %-20s  counted  rows  errors  retries\n", "")
		for _, w := range ways {
			if err := try(ctx, replicas, w, failing); err != nil {
				return err
			}
		}
	}
	return nil
}

// try makes all the calls of a new day at once, and prints the result.
func try(ctx context.Context, replicas []*replica, w way, failing int) error {
	db := replicas[0].db
	if err := db.Recreate(ctx, "anylock_example_quota", "id SERIAL PRIMARY KEY, client VARCHAR(40), day CHAR(10), calls INT"+w.constraint); err != nil {
		return err
	}
	var (
		wg              sync.WaitGroup
		faults, retries atomic.Int64
		today           = time.Now().Format(time.DateOnly)
	)
	for i := range calls {
		r, c := replicas[i%len(replicas)], call{client: "acme", day: today, fails: i < failing}
		wg.Go(func() {
			for left := w.retries; ; left-- {
				if err := w.count(r, ctx, c); err == nil || errors.Is(err, errFailed) {
					return
				} else if left == 0 {
					if faults.Add(1) == 1 {
						log.Printf("%s: %v", w.name, err)
					}
					return
				}
				retries.Add(1)
			}
		})
	}
	wg.Wait()

	var counted, rows int
	if err := db.QueryRowContext(ctx, "SELECT COALESCE(MAX(calls), 0), COUNT(*) FROM anylock_example_quota").Scan(&counted, &rows); err != nil {
		return err
	}
	verdict := "exact"
	if counted != calls-failing || rows != 1 {
		verdict = "wrong"
	}
	fmt.Printf("  %-20s  %7d  %4d  %6d  %7d  %s\n", w.name, counted, rows, faults.Load(), retries.Load(), verdict)
	return nil
}
