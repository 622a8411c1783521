package plan

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/dialect"
)

var mangled = flag.Int("mangled", 8_000, "statements for TestMangledStatements")

func samples(t testing.TB) (texts []string, tops []*Topology) {
	files, _ := filepath.Glob("testdata/*.txt")
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		for line := range strings.Lines(string(content)) {
			if text, _, _ := strings.Cut(line, " | "); line[0] > '#' && line[0] != '[' {
				texts = append(texts, strings.TrimSpace(text))
			}
		}
	}
	return texts, []*Topology{topology(t, "mysql"), topology(t, "postgres"), topology(t, "sqlite")}
}

// Whatever the text, planning must end without a panic, and no physical
// statement may still name a sharded table.
func survive(t *testing.T, top *Topology, text string) {
	p, err := top.Build(text)
	if err != nil || p.Table == nil || p.arity > 100 {
		return
	}
	args := make([]any, p.arity)
	for i := range args {
		args[i] = i
	}
	describe(top, text, args)
	if p.Definition != nil || p.Undescribed != nil {
		return
	}
	e, stage, _ := p.Explain(args, Hints{Current: true, InTransaction: true})
	for _, step := range e.Statements {
		if again, err := top.Build(step.SQL); err == nil {
			require.Nil(t, again.Table, "%s\n%s", text, step.SQL)
		}
	}
	if p.Retypes(Gather) {
		p.Probe(args)
	}
	if stage != nil {
		width := len(p.Table.identity())
		_, _ = stage.Then(Load{make([]dialect.ResultType, width), [][]any{slices.Repeat([]any{int64(1)}, width)}})
	}
}

func FuzzRoute(f *testing.F) {
	texts, tops := samples(f)
	for _, text := range texts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, top := range tops {
			survive(t, top, text)
		}
	})
}

// The fuzzer changes bytes. This changes words, and so gets further.
func TestMangledStatements(t *testing.T) {
	texts, tops := samples(t)
	r, word := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`\w+|'[^']*'|\S`)
	var text string
	defer func() { t.Log(text) }()
	for range *mangled {
		words, other := word.FindAllString(texts[r.IntN(len(texts))], -1), word.FindAllString(texts[r.IntN(len(texts))], -1)
		for range 1 + r.IntN(3) {
			at, from := r.IntN(len(words)+1), r.IntN(len(other))
			words = slices.Replace(words, at, min(at+r.IntN(4), len(words)), other[from:min(from+r.IntN(5), len(other))]...)
		}
		text = strings.Join(words, " ")
		survive(t, tops[r.IntN(len(tops))], text)
	}
}
