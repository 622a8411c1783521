package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/snowshard/snowshard/idgen"
)

// IDHandler serves a generator's IDs as JSON. GET or POST /ids?count=n gives
// {"ids":["…"]}, with n from 1 to limit, and GET /healthz whether one can be issued.
// A failure gives {"error":"…"}.
func IDHandler(g idgen.Generator, limit int) http.Handler {
	type answer struct {
		IDs    []idgen.ID `json:"ids,omitempty"`
		Status string     `json:"status,omitempty"`
		Error  string     `json:"error,omitempty"`
	}
	send := func(w http.ResponseWriter, status int, a answer) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store") // a cache would repeat IDs
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(a)
	}
	// The cause could tell a stranger about the database.
	unavailable := answer{Error: "no ID can be issued now; the worker lease may have run out"}
	ids := func(w http.ResponseWriter, r *http.Request) {
		count, err := 1, error(nil)
		if query := r.URL.Query(); query.Has("count") {
			count, err = strconv.Atoi(query.Get("count"))
		}
		if err != nil || count < 1 || count > limit {
			send(w, http.StatusBadRequest, answer{Error: fmt.Sprint("count must be a number from 1 to ", limit)})
		} else if a := (answer{IDs: make([]idgen.ID, count)}); g.Fill(a.IDs) != nil {
			send(w, http.StatusServiceUnavailable, unavailable)
		} else {
			send(w, http.StatusOK, a)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ids", ids)
	mux.HandleFunc("POST /ids", ids)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if _, err := g.Next(); err != nil {
			send(w, http.StatusServiceUnavailable, unavailable)
		} else {
			send(w, http.StatusOK, answer{Status: "ok"})
		}
	})
	return mux
}
