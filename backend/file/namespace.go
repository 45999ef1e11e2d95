package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/anylock/anylock/backend"
)

// The umask decides who else may lock.
const (
	dirMode  = 0o777
	fileMode = 0o666
)

// A namespace is the folder of one namespace.
type namespace struct {
	dir  string
	turn chan struct{} // spares this client's goroutines from polling for the guard
}

func newNamespace(dir string) namespace { return namespace{dir, make(chan struct{}, 1)} }

func (n namespace) keyDir(key string) string { return filepath.Join(n.dir, folderName("lock-", key)) }

// guarded runs f while no other process looks at the namespace.
func (n namespace) guarded(ctx context.Context, f func() error) error {
	stuck := func() error {
		return backend.NotSent(fmt.Errorf("another process, perhaps a stopped one, holds the guard of %s", n.dir))
	}
	select {
	case n.turn <- struct{}{}:
		defer func() { <-n.turn }()
	case <-ctx.Done():
		return stuck()
	}
	if err := os.MkdirAll(n.dir, dirMode); err != nil {
		return err
	}
	guard := flock.New(filepath.Join(n.dir, "guard"), flock.SetPermissions(fileMode))
	if _, err := guard.TryLockContext(ctx, 100*time.Microsecond); err != nil {
		if ctx.Err() != nil {
			return stuck()
		}
		return err
	}
	return errors.Join(f(), guard.Unlock())
}

// nextToken needs the guard. The counter never falls behind the clock, so that
// tokens also rise if the file is lost, as /run is at boot.
func (n namespace) nextToken() (token int64, err error) {
	f, err := os.OpenFile(filepath.Join(n.dir, "token"), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	text, err := io.ReadAll(f)
	if err != nil {
		return 0, err
	}
	if text = bytes.Trim(text, "\n\x00"); len(text) > 0 { // a power cut can leave zeros
		if token, err = strconv.ParseInt(string(text), 10, 64); err != nil {
			return 0, fmt.Errorf("%s is not a number: delete it", f.Name())
		}
	}
	token = max(token+1, time.Now().UnixMicro())
	_, err = f.WriteAt(fmt.Appendf(nil, "%019d\n", token), 0)
	return token, err
}

// liveRecords returns the names of the live records in a key's folder, and
// removes the dead. It needs the guard.
func liveRecords(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	for _, e := range entries {
		probe := flock.New(filepath.Join(dir, e.Name()), flock.SetFlag(os.O_RDONLY))
		switch dead, err := probe.TryRLock(); {
		case ignoreMissing(err) != nil:
			return nil, err
		case dead:
			if err := ignoreMissing(errors.Join(probe.Unlock(), os.Remove(probe.Path()))); err != nil {
				return nil, err
			}
		case err == nil:
			names = append(names, e.Name())
		}
	}
	return names, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
