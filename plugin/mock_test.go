package idplugin_test

import (
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func mockMySQL(t *testing.T) (gorm.Dialector, sqlmock.Sqlmock) {
	pool, mock, err := sqlmock.New(sqlmock.QueryMatcherOption(sqlmock.QueryMatcherEqual))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, mock.ExpectationsWereMet()) })
	return mysql.New(mysql.Config{Conn: pool, SkipInitializeWithVersion: true}), mock
}

func mocked(t *testing.T, config gorm.Config, options ...idplugin.Option) (*gorm.DB, sqlmock.Sqlmock) {
	dialector, mock := mockMySQL(t)
	config.Logger = logger.Discard
	db, err := gorm.Open(dialector, &config)
	require.NoError(t, err)
	p := idplugin.New(options...)
	require.NoError(t, db.Use(p))
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return db, mock
}

func sequence() idplugin.Option { return idplugin.WithGenerator(idgen.NewSequence(1)) }

var oneRow = sqlmock.NewResult(0, 1)

func TestMockBare(t *testing.T) {
	db, mock := mocked(t, gorm.Config{})
	mock.ExpectBegin()
	mock.ExpectExec("INSERT INTO `companies` (`id`) VALUES (?) ON DUPLICATE KEY UPDATE `id`=`id`").
		WithArgs(sqlmock.AnyArg()).WillReturnResult(sqlmock.NewResult(1, 1))
	mock.ExpectCommit()
	var c Company
	require.NoError(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&c).Error)
	require.Greater(t, c.ID, smallest)
}

func TestMockSendsShardsInOrder(t *testing.T) {
	for _, model := range []any{&Company{}, "companies"} {
		db, mock := mocked(t, gorm.Config{}, sequence(), idplugin.Shard(model, router.ByTail(2)))
		mock.ExpectBegin()
		mock.ExpectExec("INSERT INTO `companies_0` (`id`) VALUES (?)").WithArgs(2).WillReturnResult(oneRow)
		mock.ExpectExec("INSERT INTO `companies_1` (`id`) VALUES (?),(?)").WithArgs(1, 3).WillReturnResult(sqlmock.NewResult(0, 2))
		mock.ExpectCommit()
		require.EqualValues(t, 3, db.Create(&[]Company{{}, {}, {}}).RowsAffected)

		mock.ExpectQuery("SELECT * FROM `companies_0` WHERE `companies_0`.`id` IN (?)").WithArgs(2).WillReturnRows(mock.NewRows([]string{"id"}).AddRow(2))
		mock.ExpectQuery("SELECT * FROM `companies_1` WHERE `companies_1`.`id` IN (?,?)").WithArgs(1, 3).WillReturnRows(mock.NewRows([]string{"id"}).AddRow(3))
		var found []Company
		require.NoError(t, db.Find(&found, []int{1, 2, 3}).Error)
		require.Equal(t, []Company{{2}, {3}}, found)

		mock.ExpectBegin().WillReturnError(errHook)
		require.ErrorIs(t, db.Transaction(func(*gorm.DB) error { return errUndo }), errHook)

		mock.ExpectBegin()
		mock.ExpectRollback()
		require.ErrorIs(t, db.Transaction(func(*gorm.DB) error { return errUndo }), errUndo)
	}
}

// No shard is searched for a supplied ID, and no savepoint is set.
func TestMockSeesNoStatementOfThePluginsOwn(t *testing.T) {
	db, mock := mocked(t, gorm.Config{SkipDefaultTransaction: true}, idplugin.Shard(&Account{}, router.ByKey("email", 4)))
	mock.ExpectExec("UPDATE `accounts_3` SET `email`=?,`visits`=? WHERE `id` = ?").WillReturnResult(sqlmock.NewResult(0, 0))
	mock.ExpectExec("INSERT INTO `accounts_3` (`email`,`visits`,`id`) VALUES (?,?,?) ON DUPLICATE KEY UPDATE `email`=VALUES(`email`),`visits`=VALUES(`visits`)").
		WillReturnResult(oneRow)
	require.NoError(t, db.Save(&Account{ID: 7, Email: "Bob@x.io"}).Error)
}

func TestMockPrepared(t *testing.T) {
	for table, options := range map[string][]idplugin.Option{"companies": nil, "companies_0": {idplugin.Shard(&Company{}, router.ByID(1))}} {
		db, mock := mocked(t, gorm.Config{PrepareStmt: true}, append(options, sequence())...)
		insert, query := "INSERT INTO `"+table+"` (`id`) VALUES (?)", "SELECT * FROM `"+table+"`"
		mock.ExpectBegin()
		mock.ExpectPrepare(insert) // GORM prepares twice in a transaction
		mock.ExpectPrepare(insert).ExpectExec().WithArgs(1).WillReturnResult(oneRow)
		mock.ExpectCommit()
		require.NoError(t, db.Create(&Company{}).Error)

		prepared := mock.ExpectPrepare(query)
		for range 2 {
			prepared.ExpectQuery().WillReturnRows(mock.NewRows([]string{"id"}))
			require.NoError(t, db.Find(&[]Company{}).Error)
		}
	}
}

func TestMockPerDatabase(t *testing.T) {
	dialector, second := mockMySQL(t)
	db, _ := mocked(t, gorm.Config{}, sequence(), idplugin.WithDatabases(dialector), idplugin.Shard(&Company{}, router.ByTail(4)))
	second.ExpectBegin()
	second.ExpectExec("INSERT INTO `companies_1` (`id`) VALUES (?)").WithArgs(1).WillReturnError(errUndo)
	second.ExpectRollback()
	require.ErrorIs(t, db.Create(&Company{}).Error, errUndo)
}

func TestMockPostgres(t *testing.T) {
	pool, mock, err := sqlmock.New(sqlmock.QueryMatcherOption(sqlmock.QueryMatcherEqual))
	require.NoError(t, err)
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: pool}), &gorm.Config{SkipDefaultTransaction: true})
	require.NoError(t, err)
	require.NoError(t, db.Use(idplugin.New(sequence(), idplugin.Shard(&Company{}, router.ByTail(2)))))
	mock.ExpectQuery(`INSERT INTO "companies_0" ("id") VALUES ($1) RETURNING "id"`).WithArgs(2).WillReturnRows(mock.NewRows([]string{"id"}).AddRow(2))
	mock.ExpectQuery(`INSERT INTO "companies_1" ("id") VALUES ($1) RETURNING "id"`).WithArgs(1).WillReturnRows(mock.NewRows([]string{"id"}).AddRow(1))
	mock.ExpectClose()
	companies := make([]Company, 2)
	require.NoError(t, db.Create(&companies).Error)
	require.Equal(t, []Company{{1}, {2}}, companies)
	routed, err := db.DB()
	require.NoError(t, err)
	require.NoError(t, routed.Close())
	require.NoError(t, mock.ExpectationsWereMet())
}

func TestMockMergesOrdersAndCounts(t *testing.T) {
	db, mock := mocked(t, gorm.Config{}, sequence(), idplugin.Shard(&Company{}, router.ByTail(2)))
	mock.ExpectQuery("SELECT * FROM `companies_0` ORDER BY id DESC LIMIT ?").WithArgs(3).WillReturnRows(mock.NewRows([]string{"id"}).AddRow(10).AddRow(2))
	mock.ExpectQuery("SELECT * FROM `companies_1` ORDER BY id DESC LIMIT ?").WithArgs(3).WillReturnRows(mock.NewRows([]string{"id"}).AddRow(9).AddRow(1))
	var companies []Company
	require.NoError(t, db.Order("id DESC").Offset(1).Limit(2).Find(&companies).Error)
	require.Equal(t, []Company{{9}, {2}}, companies)

	mock.ExpectQuery("SELECT count(*) FROM `companies_0`").WillReturnRows(mock.NewRows([]string{"n"}).AddRow(3))
	mock.ExpectQuery("SELECT count(*) FROM `companies_1`").WillReturnRows(mock.NewRows([]string{"n"}).AddRow(4))
	var n int64
	require.NoError(t, db.Model(&Company{}).Count(&n).Error)
	require.EqualValues(t, 7, n)
	require.ErrorContains(t, db.Model(&Company{}).Select("avg(id)").Scan(&n).Error, "test it on SQLite")
}
