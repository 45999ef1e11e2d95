package redisconn

import (
	_ "embed"
	"slices"

	"github.com/anylock/anylock/backend"
)

//go:embed renew.lua
var renewLua string

var renewScript = NewScript(renewLua)

// maxRenewals keeps a script, which blocks the server, to well under a millisecond.
const maxRenewals = 200

// A Claim is a lock, and the prefix that its value has while it is ours.
type Claim struct{ Lock, Prefix string }

// Renewals returns the calls that extend claims by a TTL.
func (s *Store) Renewals(claims []Claim) []*Call {
	size := maxRenewals
	if s.sharded.Load() {
		size = 1
	}
	var calls []*Call
	for part := range slices.Chunk(claims, size) {
		keys, args := make([]any, len(part)), make([]any, 1+len(part))
		args[0] = s.TTLArg
		for i, claim := range part {
			keys[i], args[1+i] = claim.Lock, claim.Prefix
		}
		call := renewScript.Across(keys, args)
		call.Confirm = true
		calls = append(calls, call)
	}
	return calls
}

// Renewed returns, in order, the outcome for each hold that calls were to renew:
// nil, backend.ErrLost, or why it is not known. A call that is not from Renewals
// is for one hold, and answers {1} or {0}.
func Renewed(calls []*Call) []error {
	var errs []error
	for _, call := range calls {
		kept := call.List()
		for i := range 1 + len(call.others) {
			switch {
			case call.Err != nil:
				errs = append(errs, call.Err)
			case i < len(kept) && kept[i] == int64(1):
				errs = append(errs, call.Unconfirmed)
			default:
				errs = append(errs, backend.ErrLost)
			}
		}
	}
	return errs
}
