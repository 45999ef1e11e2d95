package main

import (
	"encoding/xml"
	"io"
	"strconv"

	"github.com/anylock/anylock/conformance"
)

type junitReport struct {
	XMLName xml.Name     `xml:"testsuites"`
	Name    string       `xml:"name,attr"`
	Suites  []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     conformance.Clause `xml:"name,attr"`
	Tests    int                `xml:"tests,attr"`
	Failures int                `xml:"failures,attr"`
	Skipped  int                `xml:"skipped,attr"`
	Cases    []junitCase        `xml:"testcase"`
}

type junitCase struct {
	Class   conformance.Clause `xml:"classname,attr"`
	Name    string             `xml:"name,attr"`
	Seconds string             `xml:"time,attr"`
	Failure *junitReason       `xml:"failure"`
	Skipped *junitReason       `xml:"skipped"`
}

type junitReason struct {
	Message string `xml:"message,attr"`
}

func (v *verdict) writeJUnit(w io.Writer) error {
	report := junitReport{Name: "anylock verify " + v.Store}
	for _, clause := range v.Clauses {
		suite := junitSuite{Name: clause.Name, Tests: len(clause.Checks), Failures: clause.Failed, Skipped: clause.Skipped}
		for _, check := range clause.Checks {
			c := junitCase{Class: clause.Name, Name: check.Name, Seconds: strconv.FormatFloat(check.Seconds, 'f', 3, 64)}
			switch check.Outcome {
			case conformance.Passed:
			case conformance.Skipped:
				c.Skipped = &junitReason{check.Reason}
			default:
				c.Failure = &junitReason{check.Reason}
			}
			suite.Cases = append(suite.Cases, c)
		}
		report.Suites = append(report.Suites, suite)
	}
	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	encoder := xml.NewEncoder(w)
	encoder.Indent("", "  ")
	return encoder.Encode(report)
}
