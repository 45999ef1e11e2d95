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
	idArg, modeArg, labelArg = 0, 2, 3
	releaseArgs              = 2 // how many, for a release that names no token
)

// bulk settles the uncontended locks and unlocks of a batch in one script, and
// returns the other calls.
func (c *conn) bulk(calls []*redisconn.Call, run func(*redisconn.Call)) (rest []*redisconn.Call) {
	var takes, frees []*redisconn.Call
	for _, call := range calls {
		switch args := call.Args; {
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

	n := len(all)
	keys, args := make([]any, 2*n+len(takes)), make([]any, 1+n+len(takes))
	args[0] = c.store.TTLArg
	for i, call := range all {
		keys[i], keys[n+i], args[1+i] = redisconn.Companion(call.Lock, queueRole), call.Lock, call.Args[idArg]
	}
	for i, call := range takes {
		keys[2*n+i], args[1+n+i] = redisconn.Companion(call.Lock, lastRole), call.Args[labelArg]
	}
	whole := bulkScript.Across(keys, args)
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
