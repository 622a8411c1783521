package idgen

import "github.com/google/uuid"

// UUIDv4 returns a generator of random UUIDs, as 36 lower-case characters.
func UUIDv4() StringGenerator { return &uuids{uuid.NewRandom} }

// UUIDv7 returns a generator of UUIDs that begin with the time, as 36
// lower-case characters. Within a process they increase.
func UUIDv7() StringGenerator { return &uuids{uuid.NewV7} }

type uuids struct{ next func() (uuid.UUID, error) }

func (g *uuids) NextString() (string, error) {
	id, err := g.next()
	if err != nil {
		return "", unavailable(err)
	}
	return id.String(), nil
}
