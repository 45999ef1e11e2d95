package workload

import (
	"fmt"
	"io"
)

// WriteTable writes results side by side, in cells that end with a tab.
func WriteTable(w io.Writer, results []Result) {
	fmt.Fprint(w, "\t")
	for _, r := range results {
		fmt.Fprint(w, r.Name, "\t")
	}
	fmt.Fprintln(w)
	for _, row := range Rows(results) {
		fmt.Fprint(w, row.Title, "\t")
		for _, r := range results {
			fmt.Fprint(w, r.Text(row.Metric), "\t")
		}
		fmt.Fprintln(w)
	}
}
