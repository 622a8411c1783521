package docs_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/snowshard/snowshard/"

// The page's table lists each package of the product, after all that it imports, and each arrow of its diagram is an import.
func TestThePackagesMatchTheArchitecturePage(t *testing.T) {
	page, err := os.ReadFile("architecture.md")
	require.NoError(t, err)
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|").FindAllSubmatch(page, -1) {
		listed = append(listed, string(row[1]))
	}
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../cmd/snowshard", "../otelshard").Output()
	require.NoError(t, err)

	var found, imports []string
	short := strings.NewReplacer(module, "", "internal/", "")
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		name, ours := strings.CutPrefix(words[0], module)
		if !ours || strings.HasPrefix(name, "idgen/") {
			continue
		}
		found = append(found, name)
		for _, path := range words[1:] {
			if imported, ours := strings.CutPrefix(path, module); ours {
				assert.Less(t, slices.Index(listed, imported), slices.Index(listed, name), "%s imports %s", name, imported)
				imports = append(imports, short.Replace(words[0]+" "+path))
			}
		}
	}
	require.ElementsMatch(t, listed, found)

	chains := regexp.MustCompile(`[\w/]+( ─► [\w/]+)+`).FindAllString(string(page), -1)
	require.NotEmpty(t, chains)
	for _, chain := range chains {
		for names := strings.Split(chain, " ─► "); len(names) > 1; names = names[1:] {
			assert.Contains(t, imports, names[0]+" "+names[1])
		}
	}
}
