// Snowshard inspects sharded tables, moves their rows, and hands out IDs.
// Run snowshard --help, or see docs/operating.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	_ "time/tzdata" // a rule's zone must not depend on the host

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/idgen"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// The exit codes.
const (
	exitFailed = iota + 1
	exitUsage
	exitFindings
	exitUnreachable
)

var (
	errUsage    = errors.New("invalid use")
	errFindings = errors.New("something needs attention")
)

func usage(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errUsage, fmt.Sprintf(format, args...))
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// tool is what the commands share.
type tool struct {
	settings
	json      bool
	out, logs io.Writer
}

// passwords matches one in an address that was typed in the wrong place.
var passwords = regexp.MustCompile(`:[^\s"]*@|password=\S+`)

func run(ctx context.Context, args []string, out, logs io.Writer) int {
	t := &tool{out: out, logs: logs}
	root, started := t.root(), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateRequiredFlags()
		started = err == nil
		return err
	}
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(logs)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !started {
		err = usage("%v; see --help", err)
	}
	message, code := passwords.ReplaceAllString(strings.TrimPrefix(err.Error(), "snowshard: "), "***"), exitCode(err)
	if t.json {
		_ = json.NewEncoder(logs).Encode(map[string]string{"error": message})
	} else {
		fmt.Fprintln(logs, "snowshard:", message)
	}
	return code
}

func exitCode(err error) int {
	switch {
	case errors.Is(err, errFindings):
		return exitFindings
	case errors.Is(err, errUsage), errors.Is(err, idplugin.ErrConfig), errors.Is(err, idgen.ErrConfig), errors.Is(err, router.ErrRule):
		return exitUsage
	case errors.Is(err, idplugin.ErrUnavailable):
		return exitUnreachable
	}
	return exitFailed
}

func (t *tool) root() *cobra.Command {
	root := &cobra.Command{
		Use: "snowshard", SilenceErrors: true, SilenceUsage: true,
		Long: `Inspect sharded tables, move their rows, and hand out IDs.

The rules are read from the databases. Give their addresses, in the program's order, by
--db, or in SNOWSHARD_DATABASES with spaces between, or in snowshard.yaml:

  databases:
    - mysql://user:password@host:3306/shop    # or the driver's own DSN
    - mysql://user:password@other:3306/shop   # also postgres://… and sqlite:path

Exit codes: 0 done, 1 failed, 2 wrong use or configuration, 3 something needs attention,
4 a database cannot be reached.`,
	}
	flags := root.PersistentFlags()
	flags.StringArrayVar(&t.Databases, "db", nil, "a database's `address`; repeat it for each")
	flags.StringVar(&t.file, "config", "", "the YAML `file` (default snowshard.yaml, if it is there)")
	flags.StringVar(&t.Layout, "layout", "", "the ID layout, if not the recorded or default one, written like \""+idgen.DefaultLayout().String()+"\"")
	flags.StringVar(&t.Zone, "time-zone", "", "the `zone` of stored times that have none, as on MySQL: the loc of the programs' DSN")
	flags.BoolVar(&t.json, "json", false, "print JSON")
	root.AddCommand(t.id(), t.route(), t.explain(), t.status(), t.ddl(), t.recover(), t.verify(), t.importTable(), t.reshard(), t.abort())
	return root
}

// connected makes a command that works on the databases.
func (t *tool) connected(cmd *cobra.Command, work func(ctx context.Context, c *admin.Cluster, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dialectors, err := t.dialectors()
		if err != nil {
			return err
		}
		zone, err := t.zone()
		if err != nil {
			return err
		}
		c, err := admin.Open(cmd.Context(), dialectors...)
		if err != nil {
			return err
		}
		defer c.Close()
		c.Zone = zone
		return work(cmd.Context(), c, args)
	}
	return cmd
}

// show prints a result as JSON, or else as text.
func show[T any](t *tool, result T, text func(w io.Writer)) error {
	if t.json {
		encoder := json.NewEncoder(t.out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	var buffer strings.Builder
	text(&buffer)
	_, err := io.WriteString(t.out, buffer.String())
	return err
}
