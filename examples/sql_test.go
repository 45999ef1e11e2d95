package examples_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/anylock/anylock/internal/testserver"
)

// eachDatabase runs test with the URL of each kind of database.
func eachDatabase(t *testing.T, test func(t *testing.T, url string)) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.Postgres} {
		t.Run("data in "+string(kind), func(t *testing.T) { test(t, testserver.Shared(t, kind).URL) })
	}
}

// dataFor keeps the data beside the locks if it can, and else in PostgreSQL.
func dataFor(t *testing.T, url string) []string {
	if strings.HasPrefix(url, "mysql") || strings.HasPrefix(url, "postgres") {
		return nil
	}
	return []string{"-db", testserver.Shared(t, testserver.Postgres).URL}
}

func TestQuota(t *testing.T) {
	t.Parallel()
	program := build(t, "quota")
	// Of each table's line for a way: counted, rows, errors, retries and verdict.
	results := func(t *testing.T, out, way string) (whole, half string) {
		t.Helper()
		lines := regexp.MustCompile(`(?m)^  `+regexp.QuoteMeta(way)+` +(\d.*)$`).FindAllStringSubmatch(out, -1)
		if len(lines) != 2 {
			t.Fatalf("%s has %d results, want 2", way, len(lines))
		}
		return strings.Join(strings.Fields(lines[0][1]), " "), strings.Join(strings.Fields(lines[1][1]), " ")
	}
	exact := func(t *testing.T, out string) {
		t.Helper()
		if whole, half := results(t, out, "anylock"); whole != "100 1 0 0 exact" || half != "50 1 0 0 exact" {
			t.Errorf("got %q and %q, want 100 and 50, in one row, with no error or retry", whole, half)
		}
	}
	eachStore(t, func(t *testing.T, url string) {
		exact(t, output(t, program, url, append(dataFor(t, url), "-compare=false")...))
	})
	eachDatabase(t, func(t *testing.T, url string) {
		out := output(t, program, "", "-db", url)
		exact(t, out)
		if whole, half := results(t, out, "unique + FOR UPDATE"); !strings.HasPrefix(whole, "100 1 0 ") || !strings.HasPrefix(half, "50 1 0 ") {
			t.Errorf("a unique constraint got %q and %q, want it exact", whole, half)
		}
		for _, way := range []string{"no lock", "process-local mutex", "unlock before commit"} {
			if whole, _ := results(t, out, way); !strings.HasSuffix(whole, "wrong") {
				t.Errorf("%s got %q, want calls to go missing", way, whole)
			}
		}
		// These go wrong only if the day's first calls overlap.
		results(t, out, "SELECT FOR UPDATE")
		results(t, out, "version column")
	})
}

func TestKanban(t *testing.T) {
	t.Parallel()
	program := build(t, "kanban")
	whole := func(t *testing.T, out string) {
		t.Helper()
		cards, used := 0, 0
		for _, column := range regexp.MustCompile(`(?m)^(\w+) +\[(.+)\]$`).FindAllStringSubmatch(out, -1) {
			used++
			for i, position := range strings.Fields(column[2]) {
				cards++
				if position != strconv.Itoa(i+1) {
					t.Fatalf("column %s has the positions %s", column[1], column[2])
				}
			}
		}
		if cards != 20 || used < 2 {
			t.Errorf("got %d cards in %d columns, want 20 in several", cards, used)
		}
	}
	eachStore(t, func(t *testing.T, url string) { whole(t, output(t, program, url, dataFor(t, url)...)) })
	eachDatabase(t, func(t *testing.T, url string) { whole(t, output(t, program, "", "-db", url)) })

	t.Run("no database", func(t *testing.T) {
		out, err := command(t.Context(), program, "").CombinedOutput()
		if err == nil || !strings.Contains(string(out), "pass -db") {
			t.Errorf("got %v and %q, want to be told of -db", err, out)
		}
	})
}
