package testserver

import "testing"

func TestMain(m *testing.M) { Main(m) }

func TestStart(t *testing.T) {
	for _, k := range Kinds() {
		t.Run(string(k), func(t *testing.T) { t.Parallel(); t.Log(New(t, k).URL) })
	}
}
