package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShowsEveryScheme(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	for _, line := range []string{
		`snowflake +\d{19} .*worker 1,`,
		`segment +\[1 2 3\]`,
		`serial +\d{8}000000000001\n`,
		`UUID v4 +[0-9a-f-]{14}4[0-9a-f-]{21}\n`,
		`UUID v7 +[0-9a-f-]{14}7[0-9a-f-]{21}\n`,
		`ObjectID +[0-9a-f]{24}\n`,
	} {
		require.Regexp(t, line, out.String())
	}
}
