package main

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/conformance"
)

// A verdict is what verify found, in the shape of its JSON.
type verdict struct {
	Store string `json:"store"`
	counts
	Seconds    float64            `json:"seconds"`
	Clauses    []clauseResult     `json:"clauses"`
	Guarantees anylock.Guarantees `json:"guarantees"`
	Advice     []string           `json:"advice"`
}

type counts struct {
	Passed  int `json:"passed"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
}

type clauseResult struct {
	Name    conformance.Clause  `json:"name"`
	Outcome conformance.Outcome `json:"outcome"`
	counts
	Checks []checkResult `json:"checks"`
}

type checkResult struct {
	Name    string              `json:"name"`
	Outcome conformance.Outcome `json:"outcome"`
	Reason  string              `json:"reason"`
	Seconds float64             `json:"seconds"`
}

func (c *counts) add(outcome conformance.Outcome) {
	switch outcome {
	case conformance.Passed:
		c.Passed++
	case conformance.Skipped:
		c.Skipped++
	default:
		c.Failed++
	}
}

func (c *counts) outcome() conformance.Outcome {
	switch {
	case c.Failed > 0:
		return conformance.Failed
	case c.Passed > 0:
		return conformance.Passed
	}
	return conformance.Skipped
}

func (v *verdict) tally(checks []conformance.Check, results map[conformance.Check]conformance.Result, took time.Duration) {
	v.Seconds = took.Seconds()
	for _, name := range clausesOf(checks) {
		clause := clauseResult{Name: name}
		for _, check := range checks {
			if r := results[check]; check.Clause == name {
				clause.Checks = append(clause.Checks, checkResult{check.Name, r.Outcome, r.Reason, r.Duration.Seconds()})
				clause.add(r.Outcome)
				v.add(r.Outcome)
			}
		}
		clause.Outcome = clause.outcome()
		v.Clauses = append(v.Clauses, clause)
	}
}

func (v *verdict) print() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table)
	for _, clause := range v.Clauses {
		outcome := string(clause.Outcome)
		if clause.Failed > 0 {
			outcome = strings.ToUpper(outcome)
		}
		fmt.Fprintf(table, "%s\t%s\t%d of %d\n", clause.Name, outcome, clause.Passed, len(clause.Checks))
		for _, check := range clause.Checks {
			if check.Outcome != conformance.Passed {
				fmt.Fprintf(table, "\t\t%s %s: %s\n", check.Name, check.Outcome, printable(check.Reason))
			}
		}
	}

	given, lacking := splitGuarantees(v.Guarantees)
	fmt.Fprintf(table, "\nGuaranteed:\t%s\nNot guaranteed:\t%s\n", list(given), list(lacking))
	if len(v.Advice) > 0 {
		fmt.Fprintln(table, "\nAdvice:")
	}
	for _, advice := range v.Advice {
		fmt.Fprintln(table, "  -", printable(advice))
	}
	fmt.Fprintf(table, "\n%s: %d passed, %d failed and %d skipped in %.0f s.\n",
		printable(v.Store), v.Passed, v.Failed, v.Skipped, v.Seconds)
	return flush(table)
}

func splitGuarantees(g anylock.Guarantees) (given, lacking []string) {
	for field, value := range reflect.ValueOf(g).Fields() {
		if value.Bool() {
			given = append(given, field.Name)
		} else {
			lacking = append(lacking, field.Name)
		}
	}
	return given, lacking
}

func list(names []string) string {
	if len(names) == 0 {
		return "-"
	}
	return strings.Join(names, ", ")
}
