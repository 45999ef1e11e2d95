//go:build !unix

package conformance

import (
	"errors"
	"os/exec"
)

const canFreeze = false

func detach(*exec.Cmd) {}

func (*process) freeze() error { return errors.ErrUnsupported }
func (*process) thaw() error   { return errors.ErrUnsupported }
