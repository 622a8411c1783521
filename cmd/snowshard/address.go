package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/libtnb/sqlite"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
)

// Parsers quote what they cannot read, which may be a password, so none of their errors is passed on.

const connectTimeout = 10 * time.Second

var (
	mysqlDSN    = regexp.MustCompile(`(^|@)(tcp|unix)\(.*\)/|@/`)
	postgresDSN = regexp.MustCompile(`^(\w+=\S* +)*(host|dbname)=`)
)

func dialectorOf(address, folder string) (gorm.Dialector, error) {
	scheme, rest, _ := strings.Cut(address, ":")
	switch {
	case mysqlDSN.MatchString(address) && !strings.HasPrefix(rest, "//"):
		return openMySQL(address, nil)
	case scheme == "sqlite":
		return openSQLite(strings.TrimPrefix(rest, "//"), folder)
	case postgresDSN.MatchString(address):
		return openPostgres(address)
	case scheme != "mysql" && scheme != "mariadb" && scheme != "postgres" && scheme != "postgresql":
		return nil, errors.New("it must begin with mysql://, postgres:// or sqlite:, or be a DSN such as user@tcp(host)/name")
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Opaque != "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") || u.Fragment != "":
		return nil, errors.New("it is not a URL; check the port, and write / ? # % and spaces in a password as %2F %3F %23 %25 and %20")
	case strings.HasPrefix(scheme, "postgres"):
		return openPostgres(address)
	}
	return openMySQL("tcp("+u.Host+")"+cmp.Or(u.EscapedPath(), "/")+"?"+u.RawQuery, u.User)
}

func openMySQL(dsn string, user *url.Userinfo) (gorm.Dialector, error) {
	config, err := mysqldriver.ParseDSN(dsn)
	if err != nil {
		return nil, errors.New("the MySQL driver cannot read it; check its parameters")
	}
	if config.DBName == "" {
		return nil, errors.New("it names no database after the host")
	}
	if user != nil {
		config.User = user.Username()
		config.Passwd, _ = user.Password()
	}
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	return mysql.New(mysql.Config{DSN: config.FormatDSN()}), nil
}

func openPostgres(dsn string) (gorm.Dialector, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, errors.New("the PostgreSQL driver cannot read it; check its port and parameters")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	return postgres.New(postgres.Config{Conn: stdlib.OpenDB(*config)}), nil
}

func openSQLite(dsn, folder string) (gorm.Dialector, error) {
	path, options, _ := strings.Cut(dsn, "?")
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	if _, err := os.Stat(path); err != nil { // the driver would create it
		return nil, fmt.Errorf("%w; for a new database, make an empty file", err)
	}
	return sqlite.Open(path + "?" + cmp.Or(options, "_pragma=busy_timeout(10000)")), nil
}
