package examples_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestCron(t *testing.T) {
	t.Parallel()
	program := build(t, "cron")
	const ticks = 4
	run := func(t *testing.T, url string) {
		out := output(t, program, url)
		for tick := 1; tick <= ticks; tick++ {
			if runs := strings.Count(out, fmt.Sprintf("tick %d:", tick)); runs != 1 {
				t.Errorf("tick %d ran %d times", tick, runs)
			}
		}
	}
	t.Run("no server", func(t *testing.T) { run(t, "") })
	eachStore(t, run)

	t.Run("no minimum hold", func(t *testing.T) {
		if runs := strings.Count(output(t, program, "", "-hold", "0"), "tick "); runs <= ticks {
			t.Errorf("%d runs in %d ticks: the clocks are too close to prove anything", runs, ticks)
		}
	})
}
