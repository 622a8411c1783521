package idgen

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"
)

// ObjectIDs returns the process's generator of MongoDB ObjectIDs, as 24
// lower-case hex digits: 4 bytes of Unix seconds, 5 random bytes drawn once per
// process, and a 3-byte counter that starts at random.
func ObjectIDs() StringGenerator { return processObjectIDs() }

var processObjectIDs = sync.OnceValue(func() *objectIDs { return newObjectIDs(time.Now) })

const objectCounterBits = 24

type objectIDs struct {
	now     func() time.Time
	process [5]byte
	// word is the last seconds and counter. It only rises, and a counter that
	// wraps carries into the seconds, so neither speed nor a clock that steps
	// back can repeat a pair.
	word atomic.Int64
}

func newObjectIDs(now func() time.Time) *objectIDs {
	var seed [9]byte
	_, _ = rand.Read(seed[:]) // documented never to fail
	g := &objectIDs{now: now, process: [5]byte(seed[4:])}
	g.word.Store(int64(binary.BigEndian.Uint32(seed[:])) & mask(objectCounterBits))
	return g
}

func (g *objectIDs) NextString() (string, error) {
	second := g.now().Unix() << objectCounterBits
	for {
		old := g.word.Load()
		word := max(old+1, second|(old+1)&mask(objectCounterBits))
		if !g.word.CompareAndSwap(old, word) {
			continue
		}
		var id [12]byte
		binary.BigEndian.PutUint32(id[:], uint32(word>>objectCounterBits))
		binary.BigEndian.PutUint32(id[8:], uint32(word)) // its top byte is overwritten next
		copy(id[4:], g.process[:])
		var text [24]byte
		hex.Encode(text[:], id[:])
		return string(text[:]), nil
	}
}
