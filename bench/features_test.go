package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// Author is not sharded.
type Author struct {
	ID   int64
	Name string `gorm:"size:30;index"`
}

// Post is sharded by ID.
type Post struct {
	ID       int64
	AuthorID int64  `gorm:"index"`
	Title    string `gorm:"size:60;index"`
	Topic    string `gorm:"size:10"`
	Score    int64  `gorm:"index"`
	Author   *Author
	Replies  []Reply
}

// Reply is in its post's shard.
type Reply struct {
	ID     int64
	PostID int64 `gorm:"index"`
	Votes  int64
}

// Visit is sharded by month.
type Visit struct {
	ID        int64
	CreatedAt time.Time `gorm:"index"`
}

type feature struct {
	name string
	run  func(db *gorm.DB) error
}

func features(now time.Time) []feature {
	posts := func(db *gorm.DB) error { return db.Find(&[]Post{}).Error }
	scan := func(db *gorm.DB) error { return db.Scan(&[]map[string]any{}).Error }
	return []feature{
		{"page", func(db *gorm.DB) error { return posts(db.Order("score DESC").Limit(20).Offset(40)) }},
		{"page by text", func(db *gorm.DB) error { return posts(db.Order("title").Limit(20)) }},
		{"generic page", func(db *gorm.DB) error {
			_, err := gorm.G[Post](db).Where("author_id = ?", 7).Order("id").Limit(20).Find(context.Background())
			return err
		}},
		{"count", func(db *gorm.DB) error { return db.Model(&Post{}).Where("topic = ?", "t1").Count(new(int64)).Error }},
		{"group", func(db *gorm.DB) error {
			return scan(db.Raw("SELECT topic, count(*), avg(score) FROM posts GROUP BY topic"))
		}},
		{"preload", func(db *gorm.DB) error { return posts(db.Preload("Replies").Preload("Author").Order("id").Limit(20)) }},
		{"co-located join", func(db *gorm.DB) error {
			return scan(db.Raw("SELECT p.topic, sum(r.votes) FROM posts p JOIN replies r ON r.post_id = p.id GROUP BY p.topic"))
		}},
		{"joins page", func(db *gorm.DB) error { return posts(db.Joins("Author").Order("posts.id DESC").Limit(20)) }},
		{"filtered join", func(db *gorm.DB) error {
			return posts(db.Joins("JOIN authors a ON a.id = posts.author_id").Where("a.name = ?", "author 7"))
		}},
		{"outer join", func(db *gorm.DB) error {
			return scan(db.Raw("SELECT a.id, count(p.id) FROM authors a LEFT JOIN posts p ON p.author_id = a.id GROUP BY a.id"))
		}},
		{"upsert", func(db *gorm.DB) error {
			return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&Post{ID: 1, Title: "again", Topic: "t1"}).Error
		}},
		{"stream", func(db *gorm.DB) error {
			rows, err := db.Model(&Post{}).Select("id, score").Order("score").Rows()
			var id, score int64
			for err == nil && rows.Next() {
				err = rows.Scan(&id, &score)
			}
			return err
		}},
		{"one month", func(db *gorm.DB) error {
			return db.Where("created_at BETWEEN ? AND ?", now.Add(-time.Minute), now).Order("created_at").Limit(20).Find(&[]Visit{}).Error
		}},
		{"latest visits", func(db *gorm.DB) error { return db.Order("created_at DESC").Limit(20).Find(&[]Visit{}).Error }},
	}
}

// BenchmarkFeatures compares 8 shards in two databases with one table, which is
// the best that any of these could do.
func BenchmarkFeatures(b *testing.B) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.Postgres, testserver.SQLite} {
		for _, size := range []int{5000, 50_000} {
			b.Run(fmt.Sprint(kind, "/", size), func(b *testing.B) {
				config, now := gorm.Config{DisableForeignKeyConstraintWhenMigrating: true}, time.Now().UTC()
				plain := open(b, testserver.NewDatabase(b, kind).Dialector(), config, []idplugin.Option{}).db
				ours := open(b, testserver.NewDatabase(b, kind).Dialector(), config, []idplugin.Option{
					idplugin.WithDatabases(testserver.NewDatabase(b, kind).Dialector()), difftest.Choice(kind), idplugin.Shard(&Post{}, router.ByID(8)),
					idplugin.Shard(&Reply{}, router.ByKey("post_id", 8)), idplugin.Shard(&Visit{}, router.ByMonthOf("created_at", time.UTC)),
				}).db
				fillForum(b, plain, size, now)
				fillForum(b, ours, size, now)
				for _, f := range features(now) {
					b.Run(f.name, func(b *testing.B) {
						compare(b, func() error { return f.run(plain) }, func() error { return f.run(ours) })
					})
				}
			})
		}
	}
}

func fillForum(b *testing.B, db *gorm.DB, size int, now time.Time) {
	require.NoError(b, db.AutoMigrate(&Author{}, &Post{}, &Reply{}, &Visit{}))
	authors, posts, replies, visits := make([]Author, size/50), make([]Post, size), make([]Reply, size), make([]Visit, size)
	for i := range size {
		n := int64(i + 1)
		authors[i/50] = Author{int64(i/50 + 1), fmt.Sprint("author ", i/50+1)}
		posts[i] = Post{ID: n, AuthorID: n%int64(len(authors)) + 1, Title: fmt.Sprint("title ", n*7919%100003), Topic: fmt.Sprint("t", n%6), Score: n * 104729 % 99991}
		replies[i], visits[i] = Reply{PostID: n, Votes: n % 9}, Visit{CreatedAt: now.Add(-time.Duration(n) * 40 * time.Second)}
	}
	for _, rows := range []any{authors, posts, replies, visits} {
		require.NoError(b, db.Session(&gorm.Session{SkipDefaultTransaction: true}).CreateInBatches(rows, 2000).Error)
	}
	for _, table := range []string{"authors", "posts", "replies", "visits"} {
		require.NoError(b, db.Exec("ANALYZE "+map[string]string{"mysql": "TABLE "}[db.Name()]+table).Error)
	}
}
