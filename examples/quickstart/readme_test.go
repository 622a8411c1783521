package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheReadmesProgramRuns(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	programs := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(readme, -1)
	require.Len(t, programs, 1)
	folder := t.TempDir()
	source, binary := filepath.Join(folder, "main.go"), filepath.Join(folder, "readme.exe")
	require.NoError(t, os.WriteFile(source, programs[0][1], 0o600))
	output, err := exec.Command("go", "build", "-o", binary, source).CombinedOutput()
	require.NoError(t, err, "%s", output)

	run := exec.Command(binary)
	run.Dir = folder
	output, err = run.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, "250\n", string(output))
}
