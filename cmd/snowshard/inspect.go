package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/admin"
)

func (t *tool) route() *cobra.Command {
	type place struct {
		Key      string `json:"key"`
		Shard    int    `json:"shard"`
		Table    string `json:"table"`
		Database int    `json:"database"`
	}
	cmd := &cobra.Command{Use: "route TABLE KEY...", Short: "Print where the rows of shard keys live", Example: "  snowshard route orders 42", Args: cobra.MinimumNArgs(2)}
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, args []string) error {
		locations, err := c.Route(ctx, args[0], args[1:]...)
		if err != nil {
			return err
		}
		var places []place
		for i, at := range locations {
			places = append(places, place{args[i+1], at.Shard, at.Table, at.Database})
		}
		return show(t, places, func(w io.Writer) {
			for _, p := range places {
				fmt.Fprintf(w, "%s  %s in database %d\n", p.Key, p.Table, p.Database)
			}
		})
	})
}

func (t *tool) explain() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain STATEMENT [ARGUMENT...]", Short: "Print what a statement would run, without running it", Args: cobra.MinimumNArgs(1),
		Long:    "Print what a statement would run. An argument that spells an integer is bound as one, and any other as text.",
		Example: `  snowshard explain "SELECT * FROM orders WHERE user_id = ? ORDER BY id" 42`,
	}
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, args []string) error {
		values := make([]any, len(args)-1)
		for i, text := range args[1:] {
			values[i] = text
			if n, _ := strconv.ParseInt(text, 10, 64); strconv.FormatInt(n, 10) == text {
				values[i] = n
			}
		}
		e, err := c.Explain(ctx, args[0], values...)
		if err != nil {
			return err
		}
		return show(t, e, func(w io.Writer) { fmt.Fprintln(w, e) })
	})
}

func (t *tool) status() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Print the rows of each shard, leases, transactions in doubt and schema drift", Args: cobra.NoArgs,
		Long: "Print the state of the databases. It counts every row, and exits with 3 if schemas differ or a move has not ended.",
	}
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, _ []string) error {
		s, err := c.Status(ctx)
		if err == nil {
			err = show(t, s, func(w io.Writer) { printStatus(w, s) })
		}
		if err == nil && len(s.Drift)+len(s.Moves) > 0 {
			return errFindings
		}
		return err
	})
}

func printStatus(w io.Writer, s admin.Status) {
	if len(s.Tables)+len(s.Moves) == 0 {
		fmt.Fprintln(w, "No table is sharded.")
	}
	for _, table := range s.Tables {
		fmt.Fprintf(w, "%s: %s on %s, %d rows, skew %.2f\n", table.Name, table.Strategy, cmp.Or(table.Key, "the ID"), table.Rows, table.Skew)
		most, lines := int64(1), tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		for _, shard := range table.Shards {
			most = max(most, shard.Rows)
		}
		for _, shard := range table.Shards {
			fmt.Fprintf(lines, "  %s\tdatabase %d\t%d\t%s\n", shard.Table, shard.Database, shard.Rows, strings.Repeat("█", int((40*shard.Rows+most-1)/most)))
		}
		_ = lines.Flush()
	}
	var leases []string
	for _, l := range s.Leases {
		leases = append(leases, fmt.Sprintf("slot %d until %s", l.Slot, l.Until.Format("15:04:05 MST")))
	}
	printList(w, "leases", leases)
	printList(w, "transactions in doubt", s.InDoubt)
	printList(w, "schema drift", s.Drift)
	printList(w, "unfinished moves", s.Moves)
}

func printList(w io.Writer, title string, items []string) {
	fmt.Fprintln(w, strings.Join(append([]string{fmt.Sprintf("%s: %d", title, len(items))}, items...), "\n  "))
}

func (t *tool) ddl() *cobra.Command {
	cmd := &cobra.Command{Use: "ddl", Short: "Print the SQL that creates Snowshard's own tables and every shard", Args: cobra.NoArgs}
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, _ []string) error {
		scripts, err := c.DDL(ctx)
		if err != nil {
			return err
		}
		return show(t, scripts, func(w io.Writer) {
			for database, script := range scripts {
				fmt.Fprintf(w, "-- database %d\n%s;\n", database, strings.Join(script, ";\n"))
			}
		})
	})
}

func (t *tool) recover() *cobra.Command {
	cmd := &cobra.Command{Use: "recover", Short: "Settle the transactions that are in doubt; exits with 3 if one is left", Args: cobra.NoArgs}
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, _ []string) error {
		r, err := c.Recover(ctx)
		if err == nil {
			err = show(t, r, func(w io.Writer) {
				fmt.Fprintf(w, "%d committed, %d rolled back, %d left; %d old decisions cleared\n", r.Committed, r.RolledBack, r.Pending, r.Cleared)
			})
		}
		if err == nil && r.Pending > 0 {
			return errFindings
		}
		return err
	})
}

func (t *tool) verify() *cobra.Command {
	cmd := &cobra.Command{Use: "verify [TABLE...]", Short: "Look for misplaced rows and duplicate IDs; exits with 3 if there are any"}
	pace := t.paced(cmd)
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, tables []string) error {
		verdicts, err := c.Verify(ctx, pace.Pace, tables...)
		if pace.end(); err != nil {
			return err
		}
		err = show(t, verdicts, func(w io.Writer) {
			if len(verdicts) == 0 {
				fmt.Fprintln(w, "No table is sharded.")
			}
			for _, v := range verdicts {
				fmt.Fprintf(w, "%s: %d rows, %d misplaced, %d duplicate IDs\n", v.Table, v.Rows, v.Misplaced, v.Duplicates)
				if v.Unchecked != "" {
					fmt.Fprintln(w, "  placement was not checked:", v.Unchecked)
				}
				for _, example := range v.Examples {
					fmt.Fprintln(w, " ", example)
				}
			}
		})
		for _, v := range verdicts {
			if err == nil && v.Misplaced+v.Duplicates > 0 {
				return errFindings
			}
		}
		return err
	})
}
