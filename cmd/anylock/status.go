package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/anylock/anylock"
)

type keyStatus struct {
	Key string `json:"key"`
	anylock.Status
}

func statusCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "status [flags] KEY...",
		Short: "Show who holds locks",
		Long:  `Show who holds each lock. A "-" stands for what the store does not know.`,
		Example: `  anylock status backup deploy
  anylock status --json backup | jq -r '.[].holders[].label'`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, keys []string) error {
			if len(keys) == 0 {
				return errors.New("give at least one key")
			}
			ctx := cmd.Context()
			client, err := g.open(ctx)
			if err != nil {
				return err
			}
			defer leave(client)

			statuses := make([]keyStatus, len(keys))
			for i, key := range keys {
				status, err := client.Inspect(ctx, key)
				if err != nil {
					return storeFailure(ctx, err)
				}
				statuses[i] = keyStatus{key, status}
			}
			if g.json {
				return printJSON(os.Stdout, statuses)
			}
			return printStatuses(statuses)
		},
	}
}

func printStatuses(statuses []keyStatus) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tSTATE\tID\tTOKEN\tLABEL")
	for _, s := range statuses {
		if len(s.Holders) == 0 {
			fmt.Fprintf(table, "%s\tfree\t-\t-\t-\n", printable(s.Key))
		}
		for _, h := range s.Holders {
			state, token := "held", "-"
			if h.Shared {
				state = "shared"
			}
			if h.Token != 0 {
				token = strconv.FormatInt(h.Token, 10)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n",
				printable(s.Key), state, printable(cmp.Or(h.ID, "-")), token, printable(cmp.Or(h.Label, h.Session, "-")))
		}
	}
	return flush(table)
}
