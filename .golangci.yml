version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      # Imports go one way. Tests may import what they like.
      rules:
        leaves:
          list-mode: strict
          files: ["**/internal/sqlscan/*.go", "**/internal/dialect/*.go", "!$test"]
          allow: [$gostd, github.com/snowshard/snowshard/internal/sqlscan]
        idgen:
          files: ["**/idgen/**/*.go", "**/idgen/*.go", "!$test"]
          deny:
            - pkg: gorm.io
              desc: idgen works without GORM
            - pkg: github.com/snowshard/snowshard/router
              desc: router imports idgen
        router:
          list-mode: strict
          files: ["**/router/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cespare/xxhash/v2
            - github.com/snowshard/snowshard/idgen$
            - github.com/snowshard/snowshard/internal/keyfold$
        plan:
          list-mode: strict
          files: ["**/internal/plan/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/snowshard/snowshard/idgen$
            - github.com/cespare/xxhash/v2
            - github.com/snowshard/snowshard/internal/catalog
            - github.com/snowshard/snowshard/internal/dialect
            - github.com/snowshard/snowshard/internal/fault
            - github.com/snowshard/snowshard/internal/keyfold$
            - github.com/snowshard/snowshard/internal/sqlscan
            - github.com/snowshard/snowshard/router
        engine:
          files: ["**/internal/engine/*.go", "!$test"]
          deny:
            - pkg: gorm.io
              desc: the engine knows database/sql only
        drivers:
          files: ["**/plugin/*.go", "**/schema/*.go", "**/internal/engine/*.go", "**/idgen/*.go", "**/idgen/sqlstore/*.go", "!$test"]
          deny:
            - { pkg: gorm.io/driver, desc: importing the plugin compiles no driver }
            - { pkg: github.com/go-sql-driver, desc: importing the plugin compiles no driver }
            - { pkg: github.com/jackc, desc: importing the plugin compiles no driver }
            - { pkg: github.com/libtnb, desc: importing the plugin compiles no driver }
            - { pkg: modernc.org, desc: importing the plugin compiles no driver }
            - { pkg: github.com/DATA-DOG, desc: sqlmock is recognised by its driver's name }
            - { pkg: github.com/redis, desc: only redisstore talks to Redis }
            - { pkg: github.com/go-zookeeper, desc: only zkstore talks to ZooKeeper }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
