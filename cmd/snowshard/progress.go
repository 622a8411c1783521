package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/snowshard/snowshard/admin"
)

// progress shows a bar for each phase on a terminal, and elsewhere a line.
type progress struct {
	admin.Pace
	tool  *tool
	phase string
	bar   *progressbar.ProgressBar
}

// paced gives a command the flags that throttle it.
func (t *tool) paced(cmd *cobra.Command) *progress {
	p := &progress{tool: t}
	p.Progress = p.update
	cmd.Flags().IntVar(&p.Batch, "batch", 10_000, "the most `rows` to read at a time")
	cmd.Flags().IntVar(&p.Rate, "rate", 0, "the most `rows` to read in a second (default no limit)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if p.Batch < 1 || p.Rate < 0 {
			return usage("--batch and --rate must be positive")
		}
		return nil
	}
	return p
}

func (p *progress) update(phase string, done, total int64) {
	if p.tool.json {
		return
	}
	if phase != p.phase {
		p.end()
		p.phase = phase
		if f, ok := p.tool.logs.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) || total == 0 {
			fmt.Fprintln(p.tool.logs, phase)
			return
		}
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetDescription(fmt.Sprintf("%-30s", phase)), progressbar.OptionSetWriter(p.tool.logs),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(25))
	}
	if p.bar != nil {
		_ = p.bar.Set64(min(done, p.bar.GetMax64()))
	}
}

func (p *progress) end() {
	if p.bar != nil {
		fmt.Fprintln(p.tool.logs)
	}
	p.bar = nil
}
