// Package examples_test builds the examples and runs them on real stores.
package examples_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/anylock/anylock/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// build compiles an example, and returns the path of the program.
func build(t *testing.T, name string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), name+".exe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "./"+name).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, out)
	}
	return program
}

// eachStore runs test with the URL of each kind of server.
func eachStore(t *testing.T, test func(t *testing.T, url string)) {
	t.Helper()
	for _, kind := range []testserver.Kind{testserver.Redis, testserver.MySQL, testserver.Postgres, testserver.Etcd, testserver.ZooKeeper} {
		t.Run(string(kind), func(t *testing.T) { test(t, testserver.Shared(t, kind).URL) })
	}
}
