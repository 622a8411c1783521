package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/router"
)

const moveHelp = `

Programs go on using the table while it is copied. Then the old tables are renamed, which
stops every program; the changes are copied; counts and checksums are compared; and the
rule is recorded. Restart the programs with that rule. The old tables stay, as <name>_old.

After a crash or Ctrl-C, run the same command again to go on, or snowshard abort to give up.`

func (t *tool) importTable() *cobra.Command {
	cmd := t.moving(&cobra.Command{
		Use: "import TABLE --strategy STRATEGY", Short: "Copy an unsharded table into shards, keeping its IDs",
		Example: "  snowshard import orders --strategy 'ByID(16)'\n  snowshard import items --strategy 'ByKey(16)' --key order_id\n" +
			"  snowshard import events --strategy 'ByMonthOf(Asia/Tokyo)' --key created_at --time-zone UTC",
	}, (*admin.Cluster).Import)
	_ = cmd.MarkFlagRequired("strategy")
	return cmd
}

func (t *tool) reshard() *cobra.Command {
	return t.moving(&cobra.Command{
		Use: "reshard TABLE", Short: "Change a table's shard count or strategy, or spread it over other databases",
		Example: "  snowshard reshard orders --strategy 'ByID(32)'\n  snowshard reshard orders --databases 1,2\n  snowshard reshard orders --shards 3,7 --databases 2",
	}, (*admin.Cluster).Reshard)
}

func (t *tool) moving(cmd *cobra.Command, move func(*admin.Cluster, context.Context, string, admin.Target, admin.Pace) (admin.Moved, error)) *cobra.Command {
	cmd.Long, cmd.Args = cmd.Short+"."+moveHelp, cobra.ExactArgs(1)
	var target admin.Target
	flags, pace := cmd.Flags(), t.paced(cmd)
	strategy := flags.String("strategy", "", "ByID(n), ByKey(n), ByKeyMod(n), ByTail(n), ByTimestamp(n), ByTimestampMod(n), ByRange(bounds),\nByDay(zone), ByMonth(zone), ByDayOf(zone) or ByMonthOf(zone)")
	key := flags.String("key", "", "the `column` of ByKey, ByKeyMod, ByRange, ByDayOf and ByMonthOf")
	perShard := flags.StringSlice("unique-per-shard", nil, "accept unique indexes without the key, by these `names` or columns")
	keyInID := flags.Bool("key-in-id", false, "the rule has router.KeyInID; each ID must already end in its key's bits")
	exact := flags.Bool("exact-keys", false, "the rule has router.ExactKeys")
	flags.IntSliceVar(&target.Databases, "databases", nil, "the `numbers` of the databases that take shards (default all)")
	flags.IntSliceVar(&target.Shards, "shards", nil, "the `numbers` of the only shards or periods to move, under the same rule")
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, args []string) (err error) {
		if *strategy != "" {
			target.Strategy, err = router.ParseStrategy(*strategy, *key)
		} else if *key != "" {
			err = usage("--key needs --strategy")
		}
		if err == nil {
			target.Layout, err = t.layout()
		}
		if err != nil {
			return err
		}
		if target.Options = []router.Option{router.UniquePerShard(*perShard...)}; *keyInID {
			target.Options = append(target.Options, router.KeyInID())
		}
		if *exact {
			target.Options = append(target.Options, router.ExactKeys())
		}
		moved, err := move(c, ctx, args[0], target, pace.Pace)
		if pace.end(); err != nil {
			return err
		}
		return show(t, moved, func(w io.Writer) {
			if moved.Already {
				fmt.Fprintln(w, args[0], "already has that rule.")
				return
			}
			fmt.Fprintf(w, "%d rows were moved, with checksum %s on both sides. The pause took %s.\n", moved.Rows, moved.Checksum, moved.Pause.Round(time.Millisecond))
			fmt.Fprintln(w, "Restart the programs with the new rule. These are yours to drop:")
			for _, old := range moved.Retired {
				fmt.Fprintf(w, "  %s in database %d\n", old.Table, old.Database)
			}
		})
	})
}

func (t *tool) abort() *cobra.Command {
	cmd := &cobra.Command{Use: "abort TABLE", Short: "Give up an unfinished import or reshard, and drop its copies", Args: cobra.ExactArgs(1)}
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, args []string) error {
		aborted, err := c.Abort(ctx, args[0])
		if err != nil {
			return err
		}
		return show(t, map[string]bool{"aborted": aborted}, func(w io.Writer) {
			fmt.Fprintln(w, map[bool]string{true: "The move is given up, and programs have the old tables.", false: "There is no unfinished move."}[aborted])
		})
	})
}
