package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func check(t *testing.T, dsns ...string) {
	var out strings.Builder
	require.NoError(t, run(&out, dsns, 300))
	require.Contains(t, out.String(), "is user 99's.\nThat user has 3 orders")
	bars, total := regexp.MustCompile(`database [01]  orders_\d  █+ +(\d+)`).FindAllStringSubmatch(out.String(), -1), 0
	require.Len(t, bars, 8)
	for _, bar := range bars {
		n, err := strconv.Atoi(bar[1])
		require.NoError(t, err)
		total += n
	}
	require.Equal(t, 300, total)
}

func TestSQLite(t *testing.T) { check(t) }

func TestMySQL(t *testing.T) {
	check(t, testserver.NewDatabase(t, testserver.MySQL).DSN, testserver.NewDatabase(t, testserver.MySQL).DSN)
}
