// Cron has three replicas, whose clocks disagree, run a 10 ms job once per tick.
// A plain lock would be free again before the second replica asks: -hold 0 shows
// that.
//
//	go run ./examples/cron [-url redis://localhost:6379]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anylock/anylock"
	_ "github.com/anylock/anylock/backend/all"
)

const (
	replicas = 3
	ticks    = 4
	period   = 500 * time.Millisecond
	skew     = 150 * time.Millisecond // from each replica's clock to the next
)

func main() {
	log.SetFlags(0)
	store := flag.String("url", "", "the store to lock on (default $ANYLOCK_URL, or else memory)")
	hold := flag.Duration("hold", 2*time.Second, "how late a replica may be for a tick")
	flag.Parse()
	if err := run(context.Background(), cmp.Or(*store, os.Getenv("ANYLOCK_URL"), "mem://cron"), *hold); err != nil {
		log.Fatal(err)
	}
}

// once runs the job of a tick, unless another replica has it. The key names the
// tick, so the hold may be longer than the period.
func once(ctx context.Context, l anylock.Locker, tick time.Time, hold time.Duration, job func(context.Context) error) error {
	key := fmt.Sprint("report:", tick.UnixMilli())
	err := anylock.Do(ctx, l, key, job, anylock.MinHold(hold), anylock.Wait(0))
	if busy, ok := errors.AsType[*anylock.Error](err); ok && busy.Key == key && errors.Is(busy, anylock.ErrLocked) {
		return nil
	}
	return err
}

func run(ctx context.Context, store string, hold time.Duration) error {
	var clients []*anylock.Client
	for range replicas {
		client, err := anylock.Open(ctx, store)
		if err != nil {
			return err
		}
		defer client.Close() // it waits out the minimum holds
		clients = append(clients, client)
	}

	start := time.Now().Truncate(period)
	group, ctx := errgroup.WithContext(ctx)
	for i, client := range clients {
		slow := time.Duration(i) * skew
		group.Go(func() error {
			for n := 1; n <= ticks; n++ {
				tick := start.Add(time.Duration(n) * period)
				time.Sleep(time.Until(tick) + slow)
				err := once(ctx, client, tick, hold, func(context.Context) error {
					fmt.Printf("tick %d: run by replica %d, whose clock is %v slow\n", n, i+1, slow)
					time.Sleep(10 * time.Millisecond)
					return nil
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
