// Lockserver offers locks over HTTP. One call takes a lock for a limited time,
// and another, to any replica, releases it by its id.
//
//	go run ./examples/lockserver [-url redis://localhost:6379] [-listen 127.0.0.1:8080]
//	curl -X POST 'localhost:8080/locks/deploy?for=30s'
//	curl -X DELETE localhost:8080/locks/deploy/ID
//
// The replica that granted a lock renews it, so the lock ends early if that
// replica dies, and its caller is not told: have the resource check the token.
// There is no authentication.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/anylock/anylock"
	_ "github.com/anylock/anylock/backend/all"
)

func main() {
	log.SetFlags(0)
	store := flag.String("url", "", "the store to lock on (default $ANYLOCK_URL, or else memory)")
	addr := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.Parse()
	log.Fatal(run(context.Background(), cmp.Or(*store, os.Getenv("ANYLOCK_URL"), "mem://lockserver"), *addr))
}

func run(ctx context.Context, store, addr string) error {
	client, err := anylock.Open(ctx, store, anylock.Require(anylock.Guarantees{Breakable: true}))
	if err != nil {
		return err
	}
	defer client.Close()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())

	mux := http.NewServeMux()
	mux.HandleFunc("POST /locks/{key}", server{client}.lock)
	mux.HandleFunc("DELETE /locks/{key}/{id}", server{client}.release)
	return (&http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
}

type server struct{ client *anylock.Client }

type grant struct {
	ID    string `json:"id"`
	Token int64  `json:"token,string"`
}

func (s server) lock(w http.ResponseWriter, r *http.Request) {
	limit, err := time.ParseDuration(cmp.Or(r.FormValue("for"), "30s"))
	if err != nil || limit <= 0 || limit > time.Hour {
		http.Error(w, `"for" must be a duration of up to an hour, such as 30s`, http.StatusBadRequest)
		return
	}
	// The lease outlives the request, and needs no Unlock: Release or MaxHold ends it.
	lease, err := s.client.TryLock(r.Context(), r.PathValue("key"), anylock.MaxHold(limit))
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(grant{lease.ID(), lease.Token()}) // if the caller has gone, the lock runs out
}

func (s server) release(w http.ResponseWriter, r *http.Request) {
	if err := s.client.Release(r.Context(), r.PathValue("key"), r.PathValue("id")); err != nil {
		fail(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, anylock.ErrLocked):
		status = http.StatusConflict
	case errors.Is(err, anylock.ErrNotHeld):
		status = http.StatusNotFound
	case errors.Is(err, anylock.ErrInvalidKey):
		status = http.StatusBadRequest
	case errors.Is(err, anylock.ErrUnavailable):
		status = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), status)
}
