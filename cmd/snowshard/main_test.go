package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/testserver"
)

// A test runs the tool in a process of its own by running itself with asTool set.
const asTool = "SNOWSHARD_TEST_AS_TOOL"

func TestMain(m *testing.M) {
	if os.Getenv(asTool) != "" {
		main()
	}
	os.Exit(testserver.Main(m))
}

func call(t *testing.T, code int, args ...string) string {
	t.Helper()
	var out, logs strings.Builder
	require.Equal(t, code, run(t.Context(), args, &out, &logs), "%v: %s", args, &logs)
	require.NotContains(t, out.String()+logs.String(), "s3cr")
	if code == 0 || code == exitFindings {
		return out.String()
	}
	return logs.String()
}

func TestFromOneTableToShards(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		first, second, prefix := testserver.NewDatabase(t, kind), testserver.NewDatabase(t, kind), ""
		if kind == testserver.SQLite {
			prefix = "sqlite:"
		}
		exec := func(d testserver.Database, statement string) {
			_, err := d.Open(t).Exec(statement)
			require.NoError(t, err)
		}
		exec(first, "CREATE TABLE orders (id bigint PRIMARY KEY, user_id bigint)")
		exec(first, "INSERT INTO orders VALUES (1, 42), (2, 7), (3, 7)")
		exec(second, "CREATE TABLE other (n int)")
		tool := func(code int, args ...string) string {
			return call(t, code, append(args, "--db", prefix+first.DSN, "--db", prefix+second.DSN)...)
		}
		require.Contains(t, tool(0, "status"), "No table is sharded")
		require.Contains(t, tool(exitUsage, "import", "orders"), "strategy")
		require.Contains(t, tool(exitUsage, "import", "orders", "--strategy", "ByKye(4)"), "ByKye")
		require.Contains(t, tool(exitUsage, "import", "orders", "--strategy", "ByKey(4)"), "needs a column")
		require.Contains(t, tool(0, "import", "orders", "--strategy", "bykeymod(2)", "--key", "user_id"), "3 rows were moved")
		require.Contains(t, tool(0, "reshard", "orders", "--strategy", "ByKeyMod(4)", "--key", "user_id", "--json"), `"retired":[{"table":"orders_0_old","database":0},{"table":"orders_1_old","database":1}]`)
		require.Equal(t, "7  orders_g1_3 in database 1\n", tool(0, "route", "orders", "7"))
		require.Contains(t, tool(0, "explain", "SELECT * FROM orders WHERE user_id = 42"), "orders_g1_2")
		require.Contains(t, tool(0, "status"), "orders_g1_3  database 1  2  "+strings.Repeat("█", 40))
		require.Contains(t, tool(0, "ddl"), "orders_g1_3")
		require.Contains(t, tool(0, "recover"), "0 committed")
		require.Contains(t, tool(0, "abort", "orders"), "no unfinished move")
		require.Contains(t, tool(0, "reshard", "orders", "--shards", "3", "--databases", "0"), "2 rows were moved")
		require.Equal(t, "7  orders_g1_3 in database 0\n", tool(0, "route", "orders", "7"))
		require.Contains(t, tool(0, "verify"), "3 rows, 0 misplaced")

		exec(first, "CREATE TABLE visits (id bigint PRIMARY KEY, at "+map[bool]string{true: "timestamptz", false: "datetime"}[kind == testserver.Postgres]+")")
		exec(first, "INSERT INTO visits VALUES (1, '2026-03-15 12:00:00')")
		monthly := []string{"import", "visits", "--strategy", "ByMonthOf(Asia/Tokyo)", "--key", "at", "--json", "--time-zone"}
		require.Contains(t, tool(exitUsage, append(monthly, "Asia/Tokio")...), "Asia/Tokio")
		require.Contains(t, tool(0, append(monthly, "UTC")...), "visits_202603")

		exec(second, "INSERT INTO orders_g1_1 VALUES (1, 42)")
		require.Contains(t, tool(exitFindings, "verify", "--json"), `"misplaced":1,"duplicates":1`)
		ids := strings.Fields(tool(0, "id", "new", "-n", "2"))
		require.Less(t, ids[0], ids[1])
	})
}

func TestDecode(t *testing.T) {
	require.Equal(t, "4194439175  2010-11-04T01:42:55.657Z  datacenter 1  worker 1  sequence 7\n", call(t, 0, "id", "decode", "4194439175"))
	require.Contains(t, call(t, 0, "id", "decode", "4194439175", "--json", "--layout", "v1 epoch=0 timestamp=41 datacenter=0 worker=10 sequence=12 tail=7:free"),
		`"id":"4194439175","time":"1970-01-01T00:00:01.000Z","datacenter":0,"worker":33`)
	require.Contains(t, call(t, exitUsage, "id", "decode", "12x"), "12x")
	require.Contains(t, call(t, exitUsage, "id", "decode", "1", "--layout", "mine"), "written like")
}

func TestConfigFiles(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "shop.db"), nil, 0o600))
	const clean = "databases:\n  - sqlite:shop.db\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	for text, complaint := range map[string]string{
		clean: "", "\ufeff" + clean: "", strings.ReplaceAll(clean, "\n", "\r\n"): "", utf16: "", "---\n" + clean + "---\n": "",
		"# ours\ndatabases: [ 'sqlite:shop.db' ] # one": "",
		"":                                     "no database",
		clean + "time_zone: Asia/Tokyo # ours": "",
		clean + "time_zone: [UTC]":             "one line",
		"databses:\n  - sqlite:shop.db":        `"databses"`,
		clean + clean:                          "already defined",
		clean + "---\n" + clean:                "several",
		clean + "  -\n":                        "must be a list",
		"databases:\n\t- sqlite:shop.db":       "line 2",
		"databases: mysql://u:s3cret@h/d":      "must be a list",
		"mysql://u:s3cret@h/d: x":              "unknown key",
		"mysql://u:s3cret@h/d":                 "the key databases",
		"databases:\n  - sqlite:shpo.db":       "shpo.db",
		strings.Repeat("# padding\n", 2e5):     "1 MiB",
	} {
		path := filepath.Join(folder, "config.yaml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		if complaint == "" {
			require.Contains(t, call(t, 0, "status", "--config", path), "No table")
		} else {
			require.Contains(t, call(t, exitUsage, "status", "--config", path), complaint)
		}
	}
	require.Contains(t, call(t, exitUsage, "status", "--config", "absent.yaml"), "absent.yaml")
	t.Setenv("SNOWSHARD_DATABASES", "sqlite:"+filepath.Join(folder, "shop.db"))
	require.Contains(t, call(t, 0, "status"), "No table")
}

func TestWrongAddressesKeepTheirPasswords(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.MariaDB, testserver.Postgres} {
		server := testserver.Shared(t, kind).Addr()
		for _, address := range []string{"s3cret", "x://u:s3cret@%/d", "{}://u:12/s3cret@%/d", "{}://u:s3cr#et@%/d", "{}://u:s3cr et@%/d", "{}://u:s3cret@%x/d", "u:s3cret@%/d"} {
			address = strings.NewReplacer("{}", string(kind), "%", server).Replace(address)
			require.Contains(t, call(t, exitUsage, "status", "--db", address), "database 0")
		}
		address := string(kind) + "://nobody:s3cr%2Fet@" + server + "/absent"
		require.Regexp(t, "database 0.*nobody", call(t, exitUnreachable, "status", "--db", address))
		require.Contains(t, call(t, exitUsage, "status", address), "unknown command")
		call(t, 0, "status", "--db", string(kind)+"://root@"+server+"/"+testserver.NewDatabase(t, kind).Name)
	}
}

func TestServe(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ids.db")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	announced, out := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- run(ctx, []string{"id", "serve", "--db", "sqlite:" + file, "--listen", "127.0.0.1:0", "--limit", "3"}, out, out)
	}()
	line, err := bufio.NewReader(announced).ReadString('\n')
	require.NoError(t, err)
	url := strings.TrimSpace(strings.TrimPrefix(line, "serving IDs at "))
	for path, want := range map[string][2]int{"/ids": {200, 1}, "/ids?count=3": {200, 3}, "/ids?count=4": {400}, "/ids?count=x": {400}, "/healthz": {200}} {
		response, err := http.Get(url + path)
		require.NoError(t, err)
		var answer struct{ IDs []string }
		require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
		require.NoError(t, response.Body.Close())
		require.Equal(t, want, [2]int{response.StatusCode, len(answer.IDs)}, path)
	}
	require.Contains(t, call(t, 0, "status", "--db", "sqlite:"+file), "leases: 1")
	stop()
	require.Zero(t, <-code)
	require.Contains(t, call(t, 0, "status", "--db", "sqlite:"+file), "leases: 0")
}
