package backend_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anylock/anylock/backend"
)

func init() { backend.Register(backend.Scheme{Name: "net", Port: 7}, backend.Scheme{Name: "local"}) }

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]string{
		"net://":                        `"" "" [localhost:7] "" map[]`,
		"  NET://Host:/\r\n":            `"" "" [host:7] "/" map[]`,
		"net://a:1, b ,[::1],[::1]:08,": `"" "" [a:1 b:7 [::1]:7 [::1]:8] "" map[]`,
		"net://:9":                      `"" "" [localhost:9] "" map[]`,
		"net://u:p@ss:w%2Fd+@h/db?a=1":  `"u" "p@ss:w/d+" [h:7] "/db" map[a:[1]]`,
		"local:///a%20b/c@d":            `"" "" [] "/a b/c@d" map[]`,
		"local://Name":                  `"" "" [Name] "" map[]`,
	} {
		u, err := backend.ParseURL(raw)
		if err != nil {
			t.Errorf("%q: %v", raw, err)
			continue
		}
		if got := fmt.Sprintf("%q %q %v %q %v", u.User, u.Password, u.Hosts, u.Path, u.Query); got != want {
			t.Errorf("%q: got %s, want %s", raw, got, want)
		}
	}
}

func TestURLIsPrintedAsItParses(t *testing.T) {
	for _, raw := range []string{"net://h:7/a%40b%3Fc%23d%25", "net://[fe80::1%2525]:7,h:8", "local:///a%20b/c@d"} {
		if u, err := backend.ParseURL(raw); err != nil || u.String() != raw {
			t.Errorf("%q: got %v, %v", raw, u, err)
		}
	}
}

func TestParseURLKeepsThePasswordToItself(t *testing.T) {
	for raw, want := range map[string]string{
		"u:hunter2@h":               "scheme",
		"u:hunter2://h":             "scheme",
		"net://u:hunter2":           "port",
		"net://u:hunter2@tcp(h)":    "host 1",
		"net://u:hunter2@a,,b":      "host 2",
		"net://u:hunter2@h:65536":   "port",
		"net://u:hunter2@::1":       "host 1",
		"net://u:12/hunter2@h":      "%2F",
		"net://u:12?hunter2@h":      "%3F",
		"net://u:12#hunter2@h":      "%23",
		"net://u:hunter2%@h":        "%25",
		"net://h?password=hunter2%": "%25",
		"net://h?p=hunter2&p=x":     "different values",
		"local://u:hunter2@h":       "no user",
	} {
		_, err := backend.ParseURL(raw)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error with %q and no password", raw, err, want)
		}
	}

	u, err := backend.ParseURL("net://u:hunter2@h/db?password=hunter2")
	if err != nil || u.String() != "net://h:7/db" {
		t.Errorf("got %v, %v", u, err)
	}
}
