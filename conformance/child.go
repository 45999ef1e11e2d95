package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/anylock/anylock"
)

// Both mark a child. Its URL, which may have a password, comes on standard input.
const (
	childVariable = "ANYLOCK_CONFORMANCE_CHILD"
	childFlag     = "anylock.child"
)

// childEntered is set once we know that this program calls ServeChild.
var childEntered atomic.Bool

// A test binary parses its flags after every package has registered its schemes,
// and before any test starts a server. That is the moment to become a child.
func init() {
	if isChild() {
		flag.BoolFunc(childFlag, "serve the conformance suite", func(string) error {
			ServeChild()
			return nil
		})
	}
}

func isChild() bool { return os.Getenv(childVariable) != "" }

// ServeChild lets the suite run this program again, to have holders that it can
// kill and freeze. In such a child it takes locks as told and exits; otherwise it
// returns at once.
//
// A program that calls [Verify] calls it first thing in main. A test need not,
// unless its TestMain starts something that children should not.
func ServeChild() {
	childEntered.Store(true)
	if !isChild() {
		return
	}
	orders := make(chan childOrder)
	go func() {
		for in := json.NewDecoder(os.Stdin); ; {
			var o childOrder
			if in.Decode(&o) != nil {
				os.Exit(1) // the parent has gone, perhaps while we wait for a lock
			}
			orders <- o
		}
	}()
	var p puppet
	for o := range orders {
		reply, _ := json.Marshal(p.obey(o)) // strings and numbers cannot fail
		fmt.Printf("\n%s%s\n", childReplyMark, reply)
	}
}

// childReplyMark sets replies apart from whatever else the program prints.
const childReplyMark = "anylock-child: "

type childVerb string

const (
	childOpen   childVerb = "open"
	childLock   childVerb = "lock"
	childLook   childVerb = "look"
	childUnlock childVerb = "unlock"
	childClose  childVerb = "close"
)

// A childOrder is what the parent asks. It sends the next after the reply.
type childOrder struct {
	Verb childVerb

	URL, Namespace string
	TTL            time.Duration

	Key    string
	Shared bool
	Wait   time.Duration
}

// A childReply describes the lease as it was before any Unlock.
type childReply struct {
	Token int64
	Left  time.Duration // until ValidUntil; processes share no monotonic clock
	Ended bool          // its context has ended

	Err          string
	Locked, Lost bool // what Err matches
}

// A puppet is the state of a child.
type puppet struct {
	client *anylock.Client
	lease  *anylock.Lease
}

func (p *puppet) obey(o childOrder) (r childReply) {
	ctx := context.Background()
	var err error
	switch o.Verb {
	case childOpen:
		p.client, err = Harness{URL: o.URL, TTL: o.TTL}.open(ctx, o.Namespace)
	case childLock:
		p.lease, err = p.client.Lock(ctx, o.Key, lockOptions(o.Wait, o.Shared)...)
		r = p.look()
	case childLook:
		r = p.look()
	case childUnlock:
		r = p.look()
		err = p.lease.Unlock(ctx)
	case childClose:
		err = p.client.Close()
	}
	if err != nil {
		r.Err, r.Locked, r.Lost = err.Error(), errors.Is(err, anylock.ErrLocked), errors.Is(err, anylock.ErrLost)
	}
	return r
}

func (p *puppet) look() childReply {
	if p.lease == nil {
		return childReply{}
	}
	return childReply{Ended: p.lease.Context().Err() != nil, Token: p.lease.Token(), Left: time.Until(p.lease.ValidUntil())}
}
