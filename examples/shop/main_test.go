package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBothShopsAgree(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Contains(t, out.String(), "Page 2 of 60 orders")
	require.Contains(t, out.String(), "{bag 60}")
}
