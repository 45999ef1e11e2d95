package etcd

import (
	"cmp"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A line is the entries of one lock at one revision, oldest first.
type line struct {
	prefix  prefix
	entries []*mvccpb.KeyValue
}

// read returns the operation that lists the line.
func (p prefix) read() clientv3.Op {
	return clientv3.OpGet(string(p), clientv3.WithPrefix())
}

// line orders what read returned.
func (p prefix) line(entries []*mvccpb.KeyValue) line {
	slices.SortStableFunc(entries, func(a, b *mvccpb.KeyValue) int {
		return cmp.Compare(a.CreateRevision, b.CreateRevision)
	})
	return line{prefix: p, entries: entries}
}

// free returns comparisons that hold if the entry is not in the line, and would
// hold the lock as soon as it joined.
func (p prefix) free(entry string, shared bool) []clientv3.Cmp {
	all := string(p)
	if !shared {
		return []clientv3.Cmp{absent(all).WithPrefix()}
	}
	readers := all + sharedMark
	return []clientv3.Cmp{
		absent(all).WithRange(readers),
		absent(entry),
		absent(clientv3.GetPrefixRangeEnd(readers)).WithRange(clientv3.GetPrefixRangeEnd(all)),
	}
}

func absent(key string) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
}

// holders returns the entries that hold the lock: the readers at the front, or
// else the first.
func (l line) holders() []*mvccpb.KeyValue {
	for i, kv := range l.entries {
		if !l.shared(kv) {
			return l.entries[:max(i, 1)]
		}
	}
	return l.entries
}

// A place is where an entry stood in its line at one revision.
type place struct {
	revision int64
	token    int64 // the entry's create revision
	lease    clientv3.LeaseID
	ahead    map[string]bool // the entries that must go before it holds
}

// find returns the place of an entry, or nil if it is not in the line.
func (l line) find(entry string, revision int64) *place {
	i := slices.IndexFunc(l.entries, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == entry })
	if i < 0 {
		return nil
	}
	own := l.entries[i]
	p := &place{revision: revision, token: own.CreateRevision, lease: clientv3.LeaseID(own.Lease), ahead: map[string]bool{}}
	reader := l.shared(own)
	for _, kv := range l.entries[:i] {
		if !reader || !l.shared(kv) {
			p.ahead[string(kv.Key)] = true
		}
	}
	return p
}
