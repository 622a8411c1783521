// Package bench times routed statements beside plain GORM. Run it with
//
//	go test -run '^$' -bench . ./bench
package bench
