//go:build unix && !linux

package job

import (
	"os"
	"os/exec"
	"syscall"
)

// adopt leaves it to the guard to kill the job, and to init to reap its orphans.
func adopt(*syscall.SysProcAttr) {}

func self(arg string) (*exec.Cmd, error) {
	path, err := os.Executable()
	return exec.Command(path, arg), err
}
