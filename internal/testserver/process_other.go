//go:build !unix

package testserver

import (
	"errors"
	"os"
	"os/exec"
)

func detach(*exec.Cmd, bool) {}

func crash(pid int, _ bool) error {
	p, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return p.Kill()
}

func setPaused(int, bool, bool) error { return errors.ErrUnsupported }
