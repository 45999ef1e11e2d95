package backend_test

import (
	"testing"

	"github.com/anylock/anylock/backend"
	_ "github.com/anylock/anylock/backend/all"
)

func TestAdvisedImportsRegisterTheirSchemes(t *testing.T) {
	for _, schemes := range backend.Bundled {
		for _, scheme := range schemes {
			if _, err := backend.ParseURL(scheme + "://"); err != nil {
				t.Error(err)
			}
		}
	}
}
