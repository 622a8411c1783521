// Package idplugin is the GORM plugin: snowflake primary keys, and sharding.
//
// # IDs
//
//	err := db.Use(idplugin.New())
//
// Every model with a single 64-bit integer primary key then gets an ID before
// its INSERT. The worker number is leased from the database, so any number of
// processes may run. [Exclude], [Only], [Generate] and the struct tag
// "snowshard" choose models and schemes.
//
// # Sharding
//
//	p := idplugin.New(
//		idplugin.WithDatabases(mysql.Open(dsn1)),
//		idplugin.Shard(&Order{}, router.ByKey("user_id", 16)),
//	)
//	err := db.Use(p)
//	defer p.Close()
//	err = db.AutoMigrate(&Order{})
//
// A statement on a sharded table gives what it would give on one table, or
// fails with an [*Error] and writes nothing.
//
// # Transactions
//
// A transaction on several databases commits atomically; see [CommitMode].
// [OutcomeOf] tells from any error whether something was written.
//
// # Tests
//
// Under go-sqlmock the plugin sends only the statements that plain GORM would,
// with IDs and shard names filled in. WithGenerator(idgen.NewSequence(1)) makes
// the IDs predictable.
package idplugin
