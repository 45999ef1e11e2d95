package redisconn

import (
	"context"
	_ "embed"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

//go:embed prelude.lua
var prelude string

// A Script is Lua that may use the functions of prelude.lua.
type Script struct {
	source string
	digest any // a string, boxed once
}

// NewScript joins parts into a script.
func NewScript(parts ...string) *Script { return NewQuickScript("", parts...) }

// NewQuickScript is NewScript with a shortcut for the common case, which runs
// first and has no functions to call: Lua builds each of them anew on every run.
func NewQuickScript(shortcut string, parts ...string) *Script {
	source := shortcut + prelude + strings.Join(parts, "")
	return &Script{source: source, digest: goredis.NewScript(source).Hash()}
}

// A Call is one run of a script, with room for the outcome.
type Call struct {
	Script *Script

	// Confirm asks for the replicas' acknowledgement, if the Store wants any. The
	// script must write something, or the server may count replicas that have
	// not seen an earlier write.
	Confirm bool

	// Reply is what the script returned, unless Err is set. No script returns nil.
	Reply any
	Err   error

	// Unconfirmed is set if the script ran but too few replicas acknowledged it.
	Unconfirmed error

	args   []any // the whole command
	claims int   // how many a renewal is for
	ctx    context.Context
}

const firstKey = 3 // after EVALSHA, the digest and the number of keys

// Call prepares a run. The first keys of args are its KEYS, the rest its ARGV.
func (s *Script) Call(keys int, args ...any) *Call {
	command := append(make([]any, 0, firstKey+len(args)), "evalsha", s.digest, keys)
	return &Call{Script: s, args: append(command, args...)}
}

// Args returns the keys and arguments that c was prepared with.
func (c *Call) Args() []any { return c.args[firstKey:] }

// Int returns the reply of a script that answers with a number.
func (c *Call) Int() int64 {
	n, _ := c.Reply.(int64)
	return n
}

// List returns the reply of a script that answers with a table.
func (c *Call) List() []any {
	list, _ := c.Reply.([]any)
	return list
}

func (c *Call) key() string {
	key, _ := c.args[firstKey].(string)
	return key
}
