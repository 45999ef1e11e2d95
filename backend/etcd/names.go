package etcd

import (
	"strings"

	"github.com/anylock/anylock/backend"
)

// An entry is named LOCK/exclusive-ID or LOCK/shared-ID, and its value is the
// label. With the mode in the name, a comparison of key ranges can tell whether
// a line has only readers.
const (
	exclusiveMark = "exclusive-"
	sharedMark    = "shared-"
)

// Every plain key fits, and a full batch stays under etcd's request size limit.
// A name has no "/", so no lock's prefix is a prefix of another's.
var naming = backend.Naming{MaxLen: backend.MaxKeyLen}

// A prefix is what the entries of one lock start with: its name and a "/".
type prefix string

func prefixOf(namespace, key string) prefix {
	if namespace == "" {
		return prefix(naming.Name(key) + "/")
	}
	return prefix(namespace + "/" + naming.Name(key) + "/")
}

// name is what concurrency.NewMutex and "etcdctl lock" call the lock.
func (p prefix) name() string { return strings.TrimSuffix(string(p), "/") }

// entry returns the name of the entry of req.
func (p prefix) entry(req backend.Request) string {
	if req.Shared {
		return string(p) + sharedMark + req.ID
	}
	return string(p) + exclusiveMark + req.ID
}

// parse takes an entry's name apart. One that anylock did not make, or of a
// mode that this version does not know, has no id and is exclusive.
func (p prefix) parse(entry []byte) (id string, shared bool) {
	rest := string(entry[len(p):])
	if id, ok := strings.CutPrefix(rest, sharedMark); ok {
		return id, true
	}
	if id, ok := strings.CutPrefix(rest, exclusiveMark); ok {
		return id, false
	}
	return "", false
}
