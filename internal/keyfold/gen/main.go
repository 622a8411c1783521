// Command gen derives keyfold's table from the weights that MySQL and MariaDB
// give to characters, and prints it as Go source:
//
//	go run ./internal/keyfold/gen -mysql DSN -mariadb DSN
//
// The table is a stored format. This program shows where it came from and lets
// anyone check it; different output is never a reason to replace the table.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// unicodeVersion supplies the case pairs and picks the character that stands
// for each class.
const unicodeVersion = "15.0.0"

func main() {
	mysql := flag.String("mysql", "", "DSN of a MySQL server, 8.0 or later")
	mariadb := flag.String("mariadb", "", "DSN of a MariaDB server, 10.10 or later")
	flag.Parse()
	if err := run(*mysql, *mariadb); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func run(mysqlDSN, mariadbDSN string) error {
	if mysqlDSN == "" || mariadbDSN == "" {
		return errors.New("both -mysql and -mariadb are required")
	}
	if unicode.Version != unicodeVersion || norm.Version != unicodeVersion {
		return fmt.Errorf("the table needs Unicode %s (Go 1.26), not %s and %s", unicodeVersion, unicode.Version, norm.Version)
	}
	// Every other covered collation is finer than one of these.
	common := []string{"latin1_swedish_ci", "utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci"}
	fromMySQL, err := readServer(mysqlDSN, append([]string{"utf8mb4_0900_ai_ci"}, common...))
	if err != nil {
		return fmt.Errorf("MySQL: %w", err)
	}
	fromMariaDB, err := readServer(mariadbDSN, append([]string{"utf8mb4_uca1400_ai_ci"}, common...))
	if err != nil {
		return fmt.Errorf("MariaDB: %w", err)
	}
	folds, err := derive(append(fromMySQL, fromMariaDB...))
	if err != nil {
		return err
	}
	source, err := render(folds)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(source)
	return err
}
