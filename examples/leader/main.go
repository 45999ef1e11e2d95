// Leader keeps one worker active among any number of processes. Run it in two
// terminals, and stop the one that leads.
//
//	go run ./examples/leader [-url etcd://localhost:2379]
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"net/url"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/anylock/anylock"
	_ "github.com/anylock/anylock/backend/all"
)

func main() {
	log.SetFlags(log.LstdFlags | log.Lmicroseconds | log.LUTC)
	store := flag.String("url", "", "the store to lock on (default $ANYLOCK_URL, or else a temporary folder)")
	flag.Parse()
	local := url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(os.TempDir()), "anylock-leader")}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := anylock.Open(ctx, cmp.Or(*store, os.Getenv("ANYLOCK_URL"), local.String()))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	campaign(ctx, client, work)
}

// campaign runs work whenever this process leads, until ctx ends. Do gives up
// after an outage of one TTL, and the loop outlasts a longer one.
func campaign(ctx context.Context, l anylock.Locker, work func(context.Context) error) {
	for ctx.Err() == nil {
		log.Print("campaigning")
		if err := anylock.Do(ctx, l, "leader", work); err != nil && ctx.Err() == nil {
			log.Print(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// work must stop within TTL/10 of the end of its context.
func work(ctx context.Context) error {
	log.Print("leading with token ", anylock.LeaseFrom(ctx, "leader").Token())
	defer log.Print("stopped")
	for ctx.Err() == nil {
		log.Print("working")
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return nil
}
