package examples_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
)

func TestBank(t *testing.T) {
	program := build(t, "bank")
	want := regexp.MustCompile(`no lock: +\d+, \d+ missing\n +anylock: 2000, exact\n$`)
	run := func(t *testing.T, url string) {
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Env = append(os.Environ(), "ANYLOCK_URL="+url)
		if out, err := cmd.CombinedOutput(); err != nil || !want.Match(out) {
			t.Errorf("want money missing without the lock and none with it, got error %v and:\n%s", err, out)
		}
	}
	t.Run("no server", func(t *testing.T) { run(t, "") })
	eachStore(t, run)
}
