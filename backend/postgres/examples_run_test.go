package postgres_test

import (
	"testing"

	"github.com/anylock/anylock/internal/testserver"
)

// The examples need a server, so they have no output for go test to check. Each
// ends the test binary if it fails.
func TestExamples(t *testing.T) {
	t.Setenv("DATABASE_URL", testserver.Shared(t, testserver.Postgres).URL)
	ExampleNew()
	ExampleWithBudget()
}
