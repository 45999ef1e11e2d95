package job

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// adopt has the kernel kill the command if this process dies, and hand over the
// job's orphans: in a container nobody else may reap them, and their zombies
// would keep the group from ever being empty.
func adopt(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, we only wait longer
}

// self runs this program again, even if an upgrade has replaced its file during
// the wait.
func self(arg string) (*exec.Cmd, error) {
	cmd := exec.Command("/proc/self/exe", arg)
	cmd.Args[0] = "anylock"
	return cmd, nil
}
