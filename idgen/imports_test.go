package idgen_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoClientIsCompiledIn(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}",
		".", "./sqlstore", "./memstore").Output()
	require.NoError(t, err)
	require.Equal(t, []string{"github.com/google/uuid"}, strings.Fields(string(out)))
}
