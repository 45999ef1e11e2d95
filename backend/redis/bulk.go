package redis

import (
	"errors"
	"slices"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/redisconn"
)

// minBulk is the fewest calls for which one script saves more than it may cost:
// a call that it cannot settle takes a second round trip.
const minBulk = 4

// Where conn.call puts a call's arguments.
const (
	lockArg, lastArg, queueArg = 0, 1, 2
	idArg, modeArg, labelArg   = 5, 7, 8
	releaseArgs                = 7 // how many, for a release that names no token
)

// bulk settles the uncontended locks and unlocks of a batch in one script, and
// returns the other calls.
func (c *conn) bulk(calls []*redisconn.Call, run func(*redisconn.Call)) (rest []*redisconn.Call) {
	var takes, frees []*redisconn.Call
	for _, call := range calls {
		switch args := call.Args(); {
		case call.Script == acquireScript && args[modeArg] == redisconn.Exclusive:
			takes = append(takes, call)
		case call.Script == releaseScript && len(args) == releaseArgs:
			frees = append(frees, call)
		default:
			rest = append(rest, call)
		}
	}
	all := slices.Concat(takes, frees)
	if len(all) < minBulk {
		return calls
	}

	args := make([]any, 0, 3*len(all)+2*len(takes)+1)
	column := func(calls []*redisconn.Call, arg int) {
		for _, call := range calls {
			args = append(args, call.Args()[arg])
		}
	}
	column(all, queueArg)
	column(all, lockArg)
	column(takes, lastArg)
	keys := len(args)
	args = append(args, c.store.TTLArg)
	column(all, idArg)
	column(takes, labelArg)
	whole := bulkScript.Call(keys, args...)
	run(whole)

	// After a refusal each call goes by itself, and finds any hold that it was
	// given. After silence the releases may have run, so the core must hear of it.
	unanswered := errors.Is(whole.Err, backend.ErrUnavailable) && !errors.Is(whole.Err, backend.ErrNotSent)
	for i, call := range all {
		switch results := whole.List(); {
		case unanswered:
			call.Err = whole.Err
		case i < len(results) && results[i] != int64(0):
			call.Reply = results[i]
		default:
			rest = append(rest, call)
		}
	}
	return rest
}
