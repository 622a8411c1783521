package schema

import (
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
)

// Dialector wraps database 0's, because Dialector.Migrator is GORM's only hook
// into migration. It forwards the optional interfaces that a wrapper hides.
type Dialector struct {
	gorm.Dialector
	// Databases holds each database's own dialector.
	Databases []gorm.Dialector
	Engine    *engine.Engine
	// Session returns the session that a handle's statements run in, or nil.
	Session func(gorm.ConnPool) *engine.Session
}

// Migrator implements gorm.Dialector.
func (d *Dialector) Migrator(db *gorm.DB) gorm.Migrator {
	// GORM's migrators call db.Migrator() again and expect their own type.
	plain := db.Session(&gorm.Session{Context: db.Statement.Context})
	plain.Dialector = d.Dialector
	plain.Statement.Context = engine.OnPrimary(plain.Statement.Context)
	return migrator{Migrator: d.Dialector.Migrator(plain), db: plain, dialector: d}
}

// SavePoint implements gorm.SavePointerDialectorInterface.
func (d *Dialector) SavePoint(tx *gorm.DB, name string) error {
	if s, ok := d.Dialector.(gorm.SavePointerDialectorInterface); ok {
		return s.SavePoint(tx, name)
	}
	return gorm.ErrUnsupportedDriver
}

// RollbackTo implements gorm.SavePointerDialectorInterface.
func (d *Dialector) RollbackTo(tx *gorm.DB, name string) error {
	if s, ok := d.Dialector.(gorm.SavePointerDialectorInterface); ok {
		return s.RollbackTo(tx, name)
	}
	return gorm.ErrUnsupportedDriver
}

// Translate implements gorm.ErrorTranslator.
func (d *Dialector) Translate(err error) error {
	if errors.Is(err, fault.ErrDuplicateID) && !errors.Is(err, gorm.ErrDuplicatedKey) {
		return fmt.Errorf("%w: %w", gorm.ErrDuplicatedKey, err)
	}
	if t, ok := d.Dialector.(gorm.ErrorTranslator); ok {
		return t.Translate(err)
	}
	return err
}
