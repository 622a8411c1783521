package idplugin_test

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

type (
	Session struct {
		ID    uuid.UUID `gorm:"size:36" snowshard:"uuid"`
		Owner int64
	}
	Upload struct {
		ID   string `gorm:"size:36" snowshard:"uuidv7"`
		Path string `gorm:"size:20;uniqueIndex"`
	}
	Document struct {
		Key   string `gorm:"primaryKey;size:24" snowshard:"objectid"`
		Title string
	}
	Invoice struct {
		ID    string `gorm:"size:20"`
		Total int64
	}
	Ticket struct {
		ID int64 `snowshard:"tickets"`
	}
	Line struct {
		ID     int64 `gorm:"primaryKey;autoIncrement:false" snowshard:"id"`
		Tenant int64 `gorm:"primaryKey;autoIncrement:false"`
	}
)

func TestSchemesByModelAndByTag(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		counters := testserver.NewDatabase(t, mode.Kind)
		store := sqlstore.New(counters.Open(t), counters.Dialector().Name())
		segments, err := idgen.NewSegments(t.Context(), store, "tickets")
		require.NoError(t, err)
		defer segments.Close()
		counted, err := idgen.NewCounted(t.Context(), store, "companies")
		require.NoError(t, err)
		serial, err := idgen.NewSerial(t.Context(), store, "invoices", idgen.SerialFormat{Zone: time.UTC})
		require.NoError(t, err)

		db, _ := mode.Use(t,
			idplugin.WithNamedGenerator("tickets", segments),
			idplugin.WithNamedStrings("invoices", serial),
			idplugin.Generate(&Company{}, counted),
			idplugin.GenerateStrings(&Invoice{}, serial),
			idplugin.Shard(&Invoice{}, router.ByID(3)),
			idplugin.Shard(&Ticket{}, router.ByTail(3)),
			idplugin.Shard(&Session{}, router.ByKey("Owner", 3)),
			idplugin.Shard(&Line{}, router.ByKey("tenant", 3)),
		)
		require.NoError(t, db.AutoMigrate(&Session{}, &Upload{}, &Document{}, &Invoice{}, &Ticket{}, &Company{}, &Line{}))
		type Receipt struct {
			ID string `gorm:"size:20" snowshard:"invoices"`
		}
		require.NoError(t, db.AutoMigrate(&Receipt{}))
		require.Regexp(t, `^20\d{6}0{11}1$`, roundTrip(t, db, Receipt{}).ID)
		for n := int64(1); n <= 4; n++ {
			require.Equal(t, uuid.Version(4), roundTrip(t, db, Session{Owner: n}).ID.Version())
			require.Regexp(t, `^[0-9a-f]{24}$`, roundTrip(t, db, Document{}).Key)
			require.Regexp(t, `^20\d{6}0{11}\d$`, roundTrip(t, db, Invoice{}).ID)
			require.Equal(t, n, roundTrip(t, db, Ticket{}).ID)
			require.Equal(t, n, roundTrip(t, db, Company{}).ID)
			require.Greater(t, roundTrip(t, db, Line{Tenant: n}).ID, smallest)
		}

		upload := roundTrip(t, db, Upload{Path: "/a"})
		require.Equal(t, uuid.Version(7), uuid.MustParse(upload.ID).Version())
		again := Upload{Path: "/a"}
		onPath := clause.OnConflict{Columns: []clause.Column{{Name: "path"}}, DoUpdates: clause.AssignmentColumns([]string{"path"})}
		require.NoError(t, db.Clauses(onPath).Create(&again).Error)
		require.Equal(t, upload.ID, again.ID)

		require.NoError(t, db.Exec("INSERT INTO invoices (total) VALUES (5)").Error)
		var raw Invoice
		require.NoError(t, db.Take(&raw, "total = 5").Error)
		require.Regexp(t, `^20\d{6}0{11}6$`, raw.ID)
	})
}

// roundTrip creates a row and reads it back by its primary key.
func roundTrip[Row any](t *testing.T, db *gorm.DB, row Row) Row {
	t.Helper()
	require.NoError(t, db.Create(&row).Error)
	stored := row
	require.NoError(t, db.First(&stored).Error)
	require.Equal(t, row, stored)
	return row
}

func TestSchemesThatDoNotFitTheirKey(t *testing.T) {
	type (
		Unknown struct {
			ID int64 `snowshard:"no such generator"`
		}
		Mismatched struct {
			ID int64 `snowshard:"uuid"`
		}
		NotKey struct {
			ID   int64
			Code string `snowshard:"uuid"`
		}
		Narrow struct {
			ID int32 `snowshard:"id"`
		}
		Short struct {
			ID string `gorm:"size:10" snowshard:"uuid"`
		}
	)
	db, _ := Mode{Kind: testserver.SQLite, Databases: 1}.Use(t)
	require.ErrorIs(t, db.Create(&Unknown{}).Error, idplugin.ErrConfig)
	require.ErrorIs(t, db.Create(&Mismatched{}).Error, idplugin.ErrConfig)
	require.ErrorIs(t, db.Create(&NotKey{}).Error, idplugin.ErrConfig)
	require.ErrorIs(t, db.Create(&Narrow{}).Error, idplugin.ErrNarrowKey)

	db, _ = Mode{Kind: testserver.MySQL, Databases: 1}.Use(t)
	require.NoError(t, db.AutoMigrate(&Short{}))
	require.ErrorIs(t, db.Create(&Short{}).Error, idplugin.ErrNarrowKey)
}
