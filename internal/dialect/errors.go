package dialect

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"regexp"
	"strings"
)

// Errors are told by their text, because telling them by type would compile the drivers.
var (
	lost      = regexp.MustCompile(`^(invalid connection|Error (1040|1053|1927|4031)\b)|conn closed$|\(SQLSTATE (08...|57P0[1235]|25P03)\)$`)
	unsent    = regexp.MustCompile(`^(failed to connect to|Error 1040\b)`)
	denied    = regexp.MustCompile(`\(SQLSTATE (28...|3D000)\)`)
	contended = regexp.MustCompile(`Error (1205|1213|1614)\b|\(SQLSTATE (40001|40P01|55P03)\)|database is locked`)
	reshaped  = regexp.MustCompile(`Error (1054|1222)\b|\(SQLSTATE (42703|42804)\)|same number of (result )?columns|no such column|cached plan must not change`)
	noTable   = regexp.MustCompile(`Error 1146\b|\(SQLSTATE 42P01\)|no such table`)
	repeated  = regexp.MustCompile(`(?i)already exists|duplicate (column|key|check|foreign key constraint) |does not exist|no such |not found|unknown (column|table)|check that .* exists|doesn't exist`)
)

// Says reports whether an error's text holds a phrase, which "" never does.
func Says(err error, phrase string) bool {
	return phrase != "" && strings.Contains(err.Error(), phrase)
}

// Interrupted reports that a context ended.
func Interrupted(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// Lost reports that a connection failed, or could not be made.
func Lost(err error) bool {
	if Interrupted(err) {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	return network || Unsent(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || matches(lost, err)
}

// Down is Lost, unless the server has answered that the account or the database is wrong.
func Down(err error) bool { return Lost(err) && !matches(denied, err) }

// Unsent reports a failure that came before the server had the statement.
func Unsent(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	return op != nil && op.Op == "dial" || errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) || matches(unsent, err)
}

// Unanswered reports that the server may or may not have run the statement.
func Unanswered(err error) bool { return (Lost(err) || Interrupted(err)) && !Unsent(err) }

// Contended reports a deadlock, a lock that was not granted, or a failure to serialise.
func Contended(err error) bool { return contended.MatchString(err.Error()) }

// Reshaped matches what the servers say when a table's columns are not those expected.
func Reshaped(err error) bool { return reshaped.MatchString(err.Error()) }

// NoTable matches what the servers say of a table that is not there.
func NoTable(err error) bool { return noTable.MatchString(err.Error()) }

// AlreadyApplied matches what the servers say of DDL that has run before.
func AlreadyApplied(err error) bool { return repeated.MatchString(err.Error()) }

func matches(pattern *regexp.Regexp, err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if pattern.MatchString(err.Error()) {
			return true
		}
	}
	return false
}
