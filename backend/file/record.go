package file

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/anylock/anylock/backend"
)

// A record is the file of one hold. It has a newline and then the label: on
// Windows, nobody else can read the first byte of a locked file.
type record struct{ *flock.Flock }

// addRecord needs the guard. If it fails, what it leaves is a dead record.
func addRecord(dir string, req backend.Request, token int64) (*record, error) {
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, recordName(req, token))
	if err := os.WriteFile(path, []byte("\n"+req.Label), fileMode); err != nil {
		return nil, err
	}
	r := &record{flock.New(path)}
	locked, err := r.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("something other than anylock has locked %s", path)
	}
	return r, err
}

// check returns ErrLost if others can no longer find the record.
func (r *record) check() error {
	held, heldErr := r.Stat()
	found, err := os.Stat(r.Path())
	if errors.Is(err, os.ErrNotExist) || err == nil && heldErr == nil && !os.SameFile(held, found) {
		return fmt.Errorf("%w: %s was removed", backend.ErrLost, r.Path())
	}
	return errors.Join(heldErr, err)
}

// readLabel returns "" if the label cannot be read.
func readLabel(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	label, _ := io.ReadAll(io.NewSectionReader(f, 1, backend.MaxLabelLen))
	return string(label)
}
