package idplugin_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/libtnb/sqlite"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// smallest is far above any auto-increment value and below any snowflake ID of today.
const smallest = int64(1) << 60

type Person struct {
	gorm.Model
	Name      string `gorm:"size:40;uniqueIndex"`
	Age       int
	Level     int `gorm:"default:(3+4)"`
	CompanyID *int64
	Company   *Company
	Pets      []Pet
	Skills    []Skill `gorm:"many2many:person_skills"`
	Profile   *Profile
}

type (
	Company struct{ ID int64 }
	Skill   struct{ ID idgen.ID }
	Pet     struct {
		ID       uint64
		PersonID uint
	}
	// Profile's key is a foreign key, so it gets no ID of its own.
	Profile struct {
		PersonID uint `gorm:"primaryKey;autoIncrement:false"`
	}
)

func people(t *testing.T, mode Mode) *gorm.DB {
	db, _ := mode.Use(t)
	require.NoError(t, db.AutoMigrate(&Person{}, &Pet{}, &Profile{}))
	return db
}

// requireStored checks that the person of this name has the caller's ID, a snowflake.
func requireStored(t *testing.T, db *gorm.DB, name string, id any) {
	t.Helper()
	var stored Person
	require.NoError(t, db.Where("name = ?", name).Take(&stored).Error)
	require.EqualValues(t, stored.ID, id, name)
	require.Greater(t, int64(stored.ID), smallest, name)
}

func TestEveryWayToCreate(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		db := people(t, Mode{Kind: kind, Databases: 1, Prepare: kind == testserver.MariaDB})
		one, pointer := Person{Name: "one"}, &Person{Name: "pointer"}
		slice := []Person{{Name: "s0"}, {Name: "s1", Model: gorm.Model{ID: 1<<60 + 5}}, {Name: "s2"}}
		array, pointers := [2]Person{{Name: "a0"}, {Name: "a1"}}, []*Person{{Name: "p0"}, {Name: "p1"}}
		batches, saved := []Person{{Name: "b0"}, {Name: "b1"}, {Name: "b2"}}, []Person{{Name: "v0"}, {Name: "v1"}}
		var first, selected, omitted, generic Person
		save := Person{Name: "save"}
		selected.Name, selected.Age, omitted.Name, omitted.ID, generic.Name = "selected", 9, "omitted", 3, "generic"
		for _, err := range []error{
			db.Create(&one).Error, db.Create(&pointer).Error, db.Create(slice).Error, db.Create(&array).Error,
			db.Create(&pointers).Error, db.CreateInBatches(&batches, 2).Error, db.Save(&saved).Error, db.Save(&save).Error,
			db.FirstOrCreate(&first, Person{Name: "first"}).Error, db.Select("Name").Create(&selected).Error,
			db.Omit("ID").Create(&omitted).Error, gorm.G[Person](db).Create(t.Context(), &generic),
		} {
			require.NoError(t, err)
		}
		for _, p := range []Person{
			one, *pointer, slice[0], slice[1], slice[2], array[0], array[1], *pointers[0], *pointers[1],
			batches[0], batches[2], saved[0], saved[1], save, first, selected, omitted, generic,
		} {
			requireStored(t, db, p.Name, p.ID)
		}
		require.EqualValues(t, 1<<60+5, slice[1].ID, "a supplied ID is kept")
		require.NoError(t, db.Take(&Person{}, "name = 'selected' AND age IS NULL").Error, "Select still leaves out the other columns")

		require.ErrorIs(t, db.Create(Person{Name: "by value"}).Error, gorm.ErrInvalidValue)
		require.ErrorIs(t, db.Create(&[]*Person{nil}).Error, gorm.ErrInvalidData)
		require.ErrorIs(t, db.Create(&[]Person{}).Error, gorm.ErrEmptySlice)
		twin := Person{Name: "one"}
		require.ErrorIs(t, db.Create(&twin).Error, gorm.ErrDuplicatedKey)
		require.Zero(t, twin.ID)
		require.Contains(t, db.ToSQL(func(tx *gorm.DB) *gorm.DB { return tx.Create(&twin) }), idgen.ID(twin.ID).String())
	})
}

func TestMapsHoldTheirStoredIDs(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db := people(t, mode)
		noModel := map[string]any{"name": "no model"}
		require.NoError(t, db.Table("people").Create(noModel).Error)
		require.Equal(t, noModel["id"], noModel["@id"])

		one := map[string]any{"Name": "one"}
		slice := []map[string]any{{"name": "s0"}, {"name": "s1", "id": smallest + 99}, {"name": "s2", "id": 0}}
		pointed := []map[string]any{{"name": "p0"}, {"name": "p1"}, {"name": "p2"}}
		require.NoError(t, db.Model(&Person{}).Create(one).Error)
		require.NoError(t, db.Model(&Person{}).Create(slice).Error)
		tx := db.Model(&Person{}).CreateInBatches(&pointed, 2)
		require.NoError(t, tx.Error)
		require.EqualValues(t, 3, tx.RowsAffected)
		require.Len(t, pointed, 3)
		requireStored(t, db, "one", one["id"])
		for _, m := range append(append(slice, pointed...), noModel) {
			requireStored(t, db, m["name"].(string), m["id"])
		}
	})
}

func TestAssociationsGetIDs(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db := people(t, mode)
		p := Person{Name: "p", Company: &Company{}, Pets: []Pet{{}, {}}, Skills: []Skill{{}, {}}, Profile: &Profile{}}
		require.NoError(t, db.Create(&p).Error)
		require.NoError(t, db.Model(&p).Association("Pets").Append(&Pet{}))

		var stored Person
		require.NoError(t, db.Preload(clause.Associations).First(&stored, p.ID).Error)
		require.Equal(t, p.Company, stored.Company)
		require.ElementsMatch(t, p.Skills, stored.Skills)
		require.Equal(t, p.ID, stored.Profile.PersonID)
		require.Len(t, stored.Pets, 3)
		for i, pet := range stored.Pets {
			require.Equal(t, p.Pets[i].ID, pet.ID)
			require.Greater(t, int64(pet.ID), smallest)
		}
		require.Greater(t, min(p.Company.ID, int64(p.Skills[0].ID)), smallest)
	})
}

func TestUpsertsLeaveTheStoredID(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db, without := people(t, mode), mode.Open(t, testserver.NewDatabase(t, mode.Kind))
		require.NoError(t, without.AutoMigrate(&Person{}))
		// upsert also checks RowsAffected against GORM without the plugin.
		upsert := func(c clause.OnConflict, age int, names ...string) []Person {
			var rows, plain []Person
			for _, name := range names {
				rows, plain = append(rows, Person{Name: name, Age: age}), append(plain, Person{Name: name, Age: age})
			}
			tx := db.Clauses(c).Create(&rows)
			require.NoError(t, tx.Error)
			require.Equal(t, without.Clauses(c).Create(&plain).RowsAffected, tx.RowsAffected)
			return rows
		}
		update := clause.OnConflict{Columns: []clause.Column{{Name: "name"}}, DoUpdates: clause.AssignmentColumns([]string{"age"})}
		upsert(update, 1, "a", "b")
		upsert(update, 2, "b")
		// On MySQL, one changed row and one unchanged count as two, as two new ones would.
		for _, names := range [][]string{{"a", "b"}, {"b"}, {"c", "a", "d"}} {
			for _, p := range upsert(update, 2, names...) {
				requireStored(t, db, p.Name, p.ID)
			}
		}
		if mode.Kind == testserver.MySQL {
			rows := upsert(clause.OnConflict{DoUpdates: update.DoUpdates}, 3, "A", "B", "z")
			requireStored(t, db, "a", rows[0].ID)
			requireStored(t, db, "b", rows[1].ID)
		}

		update.Where = clause.Where{Exprs: []clause.Expression{gorm.Expr("people.name <> 'a'")}}
		for _, p := range upsert(update, 4, "a", "e", "b") {
			requireStored(t, db, p.Name, p.ID)
		}

		rows := upsert(clause.OnConflict{DoNothing: true}, 5, "a", "f")
		requireStored(t, db, "f", rows[1].ID)
		if mode.Kind == testserver.MariaDB { // it returns the row that was there
			requireStored(t, db, "a", rows[0].ID)
		} else {
			require.Zero(t, rows[0].ID)
			require.Zero(t, rows[0].Level)
		}
		if mode.Kind != testserver.MySQL {
			require.Equal(t, 7, rows[1].Level, "the default goes to the row that was inserted")
		}

		m := map[string]any{"name": "c", "age": 6}
		require.NoError(t, db.Model(&Person{}).Clauses(update).Create(m).Error)
		requireStored(t, db, "c", m["id"])
	})
}

type keyed[T any] struct {
	Code T `gorm:"primaryKey;column:code_no;autoIncrement:false"`
	N    int
}

func requireKeyed[T any](t *testing.T, db *gorm.DB, table string) {
	t.Helper()
	db = db.Table(table).Session(&gorm.Session{})
	require.NoError(t, db.AutoMigrate(&keyed[T]{}))
	rows := make([]keyed[T], 2)
	require.NoError(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&rows).Error)
	var stored []keyed[T]
	require.NoError(t, db.Where("code_no > ?", smallest).Order("code_no").Find(&stored).Error)
	require.Equal(t, rows, stored)
}

func TestKeyNamesAndTypes(t *testing.T) {
	type own uint64
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db, _ := mode.Use(t)
		requireKeyed[int](t, db, "ints")
		requireKeyed[uint64](t, db, "uints")
		requireKeyed[own](t, db, "owns")
		requireKeyed[*int64](t, db, "pointers")
		requireKeyed[sql.NullInt64](t, db, "nulls")
		requireKeyed[idgen.ID](t, db, "ids")
	})
}

func TestOtherKeysAreLeftToTheDatabase(t *testing.T) {
	type (
		Small  struct{ ID, N int32 }
		Tagged struct {
			ID int64 `snowshard:"-"`
			N  int
		}
		Named     struct{ ID, N int64 }
		Defaulted struct {
			ID int64 `gorm:"default:1;autoIncrement:false"`
		}
	)
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db, _ := mode.Use(t, idplugin.Exclude("nameds"))
		for table, model := range map[string]any{"smalls": &Small{}, "taggeds": &Tagged{}, "nameds": &Named{}, "defaulteds": &Defaulted{}} {
			require.NoError(t, db.AutoMigrate(model))
			require.NoError(t, db.Create(model).Error)
			want := []int64{1}
			if table != "defaulteds" {
				require.NoError(t, db.Table(table).Create(map[string]any{"n": 1}).Error)
				want = append(want, 2)
			}
			var ids []int64
			require.NoError(t, db.Table(table).Order("id").Pluck("id", &ids).Error)
			require.Equal(t, want, ids, table)
		}

		db, _ = mode.Use(t, idplugin.Only(&Company{}))
		company, named := Company{}, Named{}
		require.NoError(t, db.AutoMigrate(&company, &named))
		require.NoError(t, db.Create(&company).Error)
		require.NoError(t, db.Create(&named).Error)
		require.Greater(t, company.ID, smallest)
		require.EqualValues(t, 1, named.ID)
	})
}

func TestNarrowColumnIsAnError(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB, testserver.Postgres} {
		t.Run(string(kind), func(t *testing.T) {
			database := testserver.NewDatabase(t, kind)
			widen := "ALTER TABLE companies ALTER id TYPE bigint"
			if kind != testserver.Postgres {
				database.DSN += "&sql_mode=''" // the server would clamp the ID
				widen = "ALTER TABLE companies MODIFY id bigint"
			}
			db := difftest.Mode{}.Open(t, database)
			require.NoError(t, db.Use(idplugin.New()))
			require.NoError(t, db.Exec("CREATE TABLE companies (id int PRIMARY KEY)").Error)
			require.ErrorIs(t, db.Create(&Company{}).Error, idplugin.ErrNarrowKey)
			require.NoError(t, db.Exec(widen).Error)
			require.NoError(t, db.Create(&Company{}).Error)
		})
	}
}

// Auto-increment goes on from the largest ID, within the same millisecond.
func TestRowsKeyedByTheDatabaseDoNotCollide(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		mode.SkipTransaction = true
		db, _ := mode.Use(t)
		require.NoError(t, db.AutoMigrate(&Event{}))
		for range 200 {
			require.NoError(t, db.Create(&Event{}).Error)
			require.NoError(t, db.Exec("INSERT INTO events (n) VALUES (1), (2)").Error)
		}
	})
}

func TestMapKeysInAnotherCase(t *testing.T) {
	db, _ := Mode{Kind: testserver.SQLite, Databases: 1}.Use(t)
	require.NoError(t, db.AutoMigrate(&Event{}))
	require.NoError(t, db.Table("events").Create(map[string]any{"ID": 5}).Error)
	require.NoError(t, db.First(&Event{}, 5).Error)
}

// ownDialector is a column type that, as those of gorm.io/datatypes do, needs
// the driver's own dialector.
type ownDialector int

func (ownDialector) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	_, ok := db.Dialector.(*sqlite.Dialector)
	return gorm.Expr("?", ok)
}

func TestValuesSeeTheDriversDialector(t *testing.T) {
	type Flagged struct {
		ID  int64
		Own ownDialector
	}
	db, _ := onSQLite.Use(t, idplugin.Shard(&Event{}, router.ByID(2)))
	require.NoError(t, db.AutoMigrate(&Flagged{}))
	require.NoError(t, db.Create(&Flagged{}).Error)
	require.EqualValues(t, 1, db.Find(&[]Flagged{}, "own = 1 AND own = ?", ownDialector(0)).RowsAffected)
}
