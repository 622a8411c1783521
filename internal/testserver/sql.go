package testserver

import (
	"bytes"
	"database/sql"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/libtnb/sqlite"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
)

// The SQL databases. SQLite is embedded, so it has no Server.
const (
	SQLite   Kind = "sqlite"
	MySQL    Kind = "mysql"
	MariaDB  Kind = "mariadb"
	Postgres Kind = "postgres"
)

// EachSQL runs a subtest for each SQL database.
func EachSQL(t *testing.T, test func(t *testing.T, kind Kind)) {
	for _, kind := range []Kind{SQLite, MySQL, MariaDB, Postgres} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

// Database is the address of one SQL database.
type Database struct {
	Kind Kind
	// Name is the database's name on its server, or "main" for SQLite.
	Name string
	DSN  string
}

var databases atomic.Int64

// NewDatabase makes an empty database on the shared server of this kind.
func NewDatabase(t testing.TB, kind Kind) Database {
	t.Helper()
	if kind == SQLite {
		const options = "?_pragma=busy_timeout(10000)&_pragma=synchronous(off)&_pragma=foreign_keys(on)"
		return Database{kind, "main", filepath.Join(t.TempDir(), "test.db") + options}
	}
	return Shared(t, kind).NewDatabase(t)
}

// NewDatabase makes an empty database on this server.
func (s *Server) NewDatabase(t testing.TB) Database {
	t.Helper()
	name := fmt.Sprintf("test%d", databases.Add(1))
	require.NoError(t, s.admin("CREATE DATABASE "+name))
	return s.As("root", "", name)
}

// As returns the address of a database for the given account.
func (s *Server) As(user, password, name string) Database {
	if s.Kind == Postgres {
		return Database{s.Kind, name, fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, password, s.Addr(), name)}
	}
	return Database{s.Kind, name, fmt.Sprintf("%s:%s@tcp(%s)/%s?parseTime=true", user, password, s.Addr(), name)}
}

// Open returns a pool that closes when the test ends.
func (d Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.driver(), d.DSN)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Dialector returns the database's GORM dialector.
func (d Database) Dialector() gorm.Dialector {
	switch d.Kind {
	case SQLite:
		return sqlite.Open(d.DSN)
	case Postgres:
		return postgres.Open(d.DSN)
	default:
		return mysql.Open(d.DSN)
	}
}

func (d Database) driver() string {
	return map[Kind]string{SQLite: "sqlite", MySQL: "mysql", MariaDB: "mysql", Postgres: "pgx"}[d.Kind]
}

func (s *Server) admin(statement string) error {
	d := s.As("root", "", "")
	if s.Kind == Postgres {
		d = s.As("root", "", "postgres")
	}
	db, err := sql.Open(d.driver(), d.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}

func sqlReady(s *Server) error { return s.admin("SELECT 1") }

// mysqlServe flushes the log to the operating system at each commit but does
// not sync it: commits survive a killed process, and tests stay quick.
func mysqlServe(s *Server, extra ...string) []string {
	return append([]string{
		s.exe, "--no-defaults", "--user=root", "--datadir=" + s.path("data"), "--socket=" + s.path("socket"), "--tmpdir=" + s.dir,
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(s.Port), "--skip-log-bin", "--max-connections=500",
		"--innodb-flush-log-at-trx-commit=2", "--innodb-file-per-table=0", "--innodb-doublewrite=0",
		"--performance-schema=0", "--character-set-server=utf8mb4",
	}, extra...)
}

var mysqlProgram = program{
	find: func() string {
		for _, exe := range installed("mysqld", "/usr/sbin") {
			// MariaDB installs itself under this name too.
			if out, err := exec.Command(exe, "--version").Output(); err == nil && !bytes.Contains(out, []byte("MariaDB")) {
				return exe
			}
		}
		return ""
	},
	setup: func(s *Server) []string {
		return []string{s.exe, "--no-defaults", "--initialize-insecure", "--user=root", "--datadir=" + s.path("data")}
	},
	serve: func(s *Server) []string { return mysqlServe(s, "--mysqlx=0") },
	ready: sqlReady,
}

var mariadbProgram = program{
	find: func() string { return first(installed("mariadbd", "/usr/sbin")) },
	setup: func(s *Server) []string {
		return []string{
			"mariadb-install-db", "--no-defaults", "--datadir=" + s.path("data"),
			"--auth-root-authentication-method=normal", "--skip-test-db", "--tmpdir=" + s.dir,
		}
	},
	serve: func(s *Server) []string { return mysqlServe(s) },
	ready: sqlReady,
}

var postgresProgram = program{
	find: func() string { return first(installed("initdb", "/usr/lib/postgresql/*/bin")) },
	setup: func(s *Server) []string {
		return []string{s.exe, "-D", s.path("data"), "-U", "root", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"}
	},
	follow: func(s *Server) []string {
		return []string{filepath.Join(filepath.Dir(s.exe), "pg_basebackup"), "-D", s.path("data"), "-d", s.primary.As("root", "", "postgres").DSN, "-R", "-c", "fast", "--no-sync"}
	},
	serve: func(s *Server) []string {
		return []string{
			filepath.Join(filepath.Dir(s.exe), "postgres"), "-D", s.path("data"), "-h", "127.0.0.1",
			"-p", strconv.Itoa(s.Port), "-k", s.dir, "-c", "fsync=off", "-c", "max_connections=300",
			"-c", "max_prepared_transactions=100",
		}
	},
	ready:        sqlReady,
	unprivileged: true,
}
