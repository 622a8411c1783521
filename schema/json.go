package schema

import (
	"bytes"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// Raw and Exec bind their arguments before any callback can put the driver's own
// dialector in place. The JSON types of gorm.io/datatypes then do not find MySQL's,
// and leave out the CAST without which the server takes their value for a string.
//
// Such a value asks for the dialector's name, and is bound next on the same
// goroutine. Neither call has an argument that ties it to the other.

// jsonPackage begins the names of those types' methods.
var jsonPackage = "gorm.io/datatypes."

// uncast holds the goroutines that are between the two calls.
var uncast struct {
	goroutines sync.Map
	count      atomic.Int64
}

// Name implements gorm.Dialector.
func (d *Dialector) Name() string {
	name := d.Dialector.Name()
	if name == "mysql" && askedByJSON() && !d.isMariaDB() {
		uncast.goroutines.Store(goroutine(), true)
		uncast.count.Add(1)
	}
	return name
}

// BindVarTo implements gorm.Dialector.
func (d *Dialector) BindVarTo(w clause.Writer, stmt *gorm.Statement, value any) {
	if uncast.count.Load() > 0 {
		if _, isJSON := uncast.goroutines.LoadAndDelete(goroutine()); isJSON {
			uncast.count.Add(-1)
			_, _ = w.WriteString("CAST(? AS JSON)")
			return
		}
	}
	d.Dialector.BindVarTo(w, stmt, value)
}

// askedByJSON reports whether Name's caller is such a value, and GORM is about to bind it.
func askedByJSON() bool {
	var callers [2]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	value, _ := frames.Next()
	binder, _ := frames.Next()
	return strings.HasPrefix(value.Function, jsonPackage) && strings.HasSuffix(value.Function, ".GormValue") &&
		binder.Function == "gorm.io/gorm.(*Statement).AddVar"
}

// isMariaDB reads what those types read. Importing the driver would compile it into every program.
func (d *Dialector) isMariaDB() bool {
	own := reflect.Indirect(reflect.ValueOf(d.Dialector))
	if own.Kind() != reflect.Struct {
		return false
	}
	return strings.Contains(own.FieldByName("ServerVersion").String(), "MariaDB")
}

// goroutine returns the first words of a stack trace, which hold the caller's number.
func goroutine() string {
	var trace [32]byte
	number, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("["))
	return string(number)
}
