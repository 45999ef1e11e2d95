package main

import (
	"errors"
	"io"
	"os"
)

// A report is a file that a flag may name. It is created before the long work
// that fills it, so that a bad path fails at once.
type report struct{ *os.File }

func createReport(path string) (report, error) {
	if path == "" {
		return report{}, nil
	}
	f, err := os.Create(path)
	if err != nil {
		return report{}, &exit{exitCannotWrite, err}
	}
	return report{f}, nil
}

func (r report) write(content func(io.Writer) error) error {
	if r.File == nil {
		return nil
	}
	if err := errors.Join(content(r), r.Close()); err != nil {
		return &exit{exitCannotWrite, err}
	}
	return nil
}
