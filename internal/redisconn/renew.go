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
		args := make([]any, 2*len(part)+1)
		args[len(part)] = s.TTLArg
		for i, claim := range part {
			args[i], args[len(part)+1+i] = claim.Lock, claim.Prefix
		}
		call := renewScript.Call(len(part), args...)
		call.Confirm, call.claims = true, len(part)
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
		for i := range max(call.claims, 1) {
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
