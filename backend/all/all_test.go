package all_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/anylock/anylock/backend/all"
	"github.com/anylock/anylock/internal/testserver"
)

const module = "github.com/anylock/anylock"

// drivers has what each backend, and no other, may link.
var drivers = map[string][]string{
	"etcd":      {"go.etcd.io/", "google.golang.org/grpc"},
	"file":      {"github.com/gofrs/flock"},
	"memory":    nil,
	"mysql":     {"github.com/go-sql-driver/"},
	"postgres":  {"github.com/jackc/"},
	"redis":     {"github.com/redis/"},
	"redlock":   {"github.com/redis/"},
	"zookeeper": {"github.com/go-zookeeper/"},
}

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// checkLinks fails if linked names a driver that is not the backend's own.
func checkLinks(t *testing.T, name, linked string) {
	t.Helper()
	own := strings.Join(drivers[name], " ")
	for _, paths := range drivers {
		for _, path := range paths {
			if got, want := strings.Contains(linked, path), strings.Contains(own, path); got != want {
				t.Errorf("a program with backend %s links %s: %v, want %v", name, path, got, want)
			}
		}
	}
}

func TestEveryBackendIsLinkedAndTested(t *testing.T) {
	imports := goCommand(t, ".", "list", "-f", "{{.Imports}}")
	for pkg := range strings.FieldsSeq(goCommand(t, "..", "list", "./...")) {
		name := strings.TrimPrefix(pkg, module+"/backend/")
		if name == pkg || name == "all" {
			continue
		}
		if !strings.Contains(imports, pkg) {
			t.Errorf("backend/all does not import %s", name)
		}
		if !strings.Contains(goCommand(t, ".", "list", "-f", "{{.TestImports}}{{.XTestImports}}", pkg), module+"/conformance") {
			t.Errorf("%s does not run the conformance suite", name)
		}
		if _, err := os.Stat("../../docs/backends/" + name + ".md"); err != nil {
			t.Error(err)
		}
		checkLinks(t, name, goCommand(t, ".", "list", "-deps", module, pkg))
	}
}

func TestOutsideModuleLinksOneDriver(t *testing.T) {
	server := testserver.New(t, testserver.Redis)
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for from, to := range map[string]string{"testdata/outside.go": "main.go", "../../go.mod": "go.mod", "../../go.sum": "go.sum"} {
		text, err := os.ReadFile(from)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, to), text, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	goCommand(t, dir, "mod", "edit", "-module=example.com/outside", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	goCommand(t, dir, "build", "-o", "outside.exe")
	checkLinks(t, "redis", goCommand(t, dir, "version", "-m", "outside.exe"))

	out, err := exec.CommandContext(t.Context(), filepath.Join(dir, "outside.exe"), server.URL).CombinedOutput()
	if err != nil || string(out) != "anylock:job has 1 holder\n" {
		t.Errorf("got %q, %v", out, err)
	}
}
