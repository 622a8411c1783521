package orders

import (
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	idplugin "github.com/snowshard/snowshard/plugin"
)

func TestPlaceAndLatest(t *testing.T) {
	conn, mock, err := sqlmock.New(sqlmock.QueryMatcherOption(sqlmock.QueryMatcherEqual))
	require.NoError(t, err)
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: conn, SkipInitializeWithVersion: true}))
	require.NoError(t, err)
	p := idplugin.New(Sharding(), idplugin.WithGenerator(idgen.NewSequence(1000)))
	require.NoError(t, db.Use(p))
	defer p.Close()

	// p.Rule("orders").Locate(42) tells that user 42 is in orders_9.
	mock.ExpectBegin()
	mock.ExpectExec("INSERT INTO `orders_9` (`user_id`,`cents`,`id`) VALUES (?,?,?)").
		WithArgs(42, 995, 1000).
		WillReturnResult(sqlmock.NewResult(0, 1))
	mock.ExpectCommit()
	mock.ExpectQuery("SELECT * FROM `orders_9` WHERE user_id = ? ORDER BY `orders_9`.`id` DESC LIMIT ?").
		WithArgs(42, 1).
		WillReturnRows(mock.NewRows([]string{"id", "user_id", "cents"}).AddRow(1000, 42, 995))

	id, err := Place(db, 42, 995)
	require.NoError(t, err)
	latest, err := Latest(db, 42)
	require.NoError(t, err)
	require.Equal(t, Order{ID: id, UserID: 42, Cents: 995}, latest)
	require.NoError(t, mock.ExpectationsWereMet())
}
