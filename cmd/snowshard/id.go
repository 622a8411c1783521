package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/idgen"
)

const maxIDs = 1_000_000

func (t *tool) id() *cobra.Command {
	id := &cobra.Command{Use: "id", Short: "Make, read and serve IDs", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	id.AddCommand(t.idNew(), t.idDecode(), t.idServe())
	return id
}

// generating makes a command that holds a worker number while it runs.
func (t *tool) generating(cmd *cobra.Command, flag string, count *int, work func(context.Context, idgen.Generator) error) *cobra.Command {
	return t.connected(cmd, func(ctx context.Context, c *admin.Cluster, _ []string) error {
		if *count < 1 || *count > maxIDs {
			return usage("--%s must be from 1 to %d", flag, maxIDs)
		}
		layout, err := t.layout()
		if layout == nil {
			layout = new(idgen.Layout)
			*layout, err = c.Layout(ctx)
		}
		if err != nil {
			return err
		}
		g, err := c.Generator(ctx, *layout)
		if err != nil {
			return err
		}
		return errors.Join(work(ctx, g), g.Close())
	})
}

func (t *tool) idNew() *cobra.Command {
	cmd := &cobra.Command{Use: "new", Short: "Print new IDs, under a lease from database 0", Args: cobra.NoArgs}
	count := cmd.Flags().IntP("count", "n", 1, "how many")
	return t.generating(cmd, "count", count, func(_ context.Context, g idgen.Generator) error {
		ids := make([]idgen.ID, *count)
		if err := g.Fill(ids); err != nil {
			return err
		}
		return show(t, ids, func(w io.Writer) {
			for _, id := range ids {
				fmt.Fprintln(w, id)
			}
		})
	})
}

func (t *tool) idDecode() *cobra.Command {
	type decoded struct {
		ID         idgen.ID `json:"id"`
		Time       string   `json:"time"`
		Datacenter int      `json:"datacenter"`
		Worker     int      `json:"worker"`
		Sequence   int      `json:"sequence"`
	}
	return &cobra.Command{
		Use: "decode ID...", Short: "Print the UTC time, worker and sequence of IDs; needs no database", Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := t.load(); err != nil {
				return err
			}
			layout, err := t.layout()
			if err != nil {
				return err
			}
			var all []decoded
			for _, arg := range args {
				var id idgen.ID
				if err := id.UnmarshalText([]byte(arg)); err != nil || id < 0 {
					return usage("%q is not an ID, which is a decimal number below 2^63", arg)
				}
				p := cmp.Or(layout, new(idgen.DefaultLayout())).Decode(id)
				all = append(all, decoded{id, p.Time.Format("2006-01-02T15:04:05.000Z"), p.Datacenter, p.Worker, p.Sequence})
			}
			return show(t, all, func(w io.Writer) {
				for _, d := range all {
					fmt.Fprintf(w, "%s  %s  datacenter %d  worker %d  sequence %d\n", d.ID, d.Time, d.Datacenter, d.Worker, d.Sequence)
				}
			})
		},
	}
}

func (t *tool) idServe() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Hand out IDs over HTTP, at /ids?count=n, with a health check at /healthz", Args: cobra.NoArgs}
	address := cmd.Flags().String("listen", "127.0.0.1:8377", "the `address` to listen on; there is no authentication")
	limit := cmd.Flags().Int("limit", 10_000, "the most IDs in one answer")
	return t.generating(cmd, "limit", limit, func(ctx context.Context, g idgen.Generator) error {
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: admin.IDHandler(g, *limit), ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute}
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(listener) }()
		url := "http://" + listener.Addr().String()
		_ = show(t, map[string]string{"url": url}, func(w io.Writer) { fmt.Fprintln(w, "serving IDs at", url) })
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
			draining, cancel := context.WithTimeout(context.Background(), 30*time.Second)
			defer cancel()
			return server.Shutdown(draining)
		}
	})
}
