package testserver

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy stands before a server, and cuts connections where a test says.
type Proxy struct {
	server, addr    string
	cut             atomic.Pointer[Cut]
	delay, requests atomic.Int64
	// over is closed when the test ends.
	over <-chan struct{}

	mu      sync.Mutex
	down    bool
	clients map[net.Conn]bool
}

// Cut is a fault that happens once, to the next request that holds its Text in any case.
type Cut struct {
	Text string
	// Answered lets the server run the request, and loses only its answer.
	Answered bool
	// Down also takes the proxy down.
	Down bool
	// Linger is how long after the client the server learns of the cut.
	Linger time.Duration
}

// Proxy returns a proxy that closes when the test ends.
func (s *Server) Proxy(t testing.TB) *Proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{server: s.Addr(), addr: l.Addr().String(), over: t.Context().Done(), clients: map[net.Conn]bool{}}
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		p.SetDown(true)
		running.Wait()
	})
	return p
}

// To returns the address of one of the server's databases through the proxy.
func (p *Proxy) To(d Database) Database {
	d.DSN = strings.Replace(d.DSN, p.server, p.addr, 1)
	return d
}

// SetDelay makes each round trip that much longer.
func (p *Proxy) SetDelay(delay time.Duration) { p.delay.Store(int64(delay)) }

// RoundTrips returns the number of times that a server has begun to answer.
func (p *Proxy) RoundTrips() int64 { return p.requests.Load() }

// Arm sets the next cut.
func (p *Proxy) Arm(c Cut) { p.cut.Store(&c) }

// Disarm removes the cut, and reports whether it has happened.
func (p *Proxy) Disarm() (happened bool) { return p.cut.Swap(nil) == nil }

// SetDown closes every connection and each new one, or stops doing so.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
	for client := range p.clients {
		if down {
			_ = client.Close()
		}
	}
}

func (p *Proxy) isDown() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.down
}

func (p *Proxy) track(client net.Conn, open bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.clients, client); open && !p.down {
		p.clients[client] = true
	}
	return !p.down
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	if !p.track(client, true) {
		return
	}
	defer p.track(client, false)
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		return
	}
	var pending, made atomic.Pointer[Cut]
	var answers sync.WaitGroup
	var asked atomic.Bool
	answers.Go(func() {
		defer client.Close()
		p.pump(server, client, &made, func([]byte) *Cut {
			if asked.Swap(false) {
				p.requests.Add(1)
				time.Sleep(time.Duration(p.delay.Load()))
			}
			return pending.Load()
		})
	})
	p.pump(client, server, &made, func(request []byte) *Cut {
		asked.Store(true)
		c := p.cut.Load()
		if c == nil || !bytes.Contains(bytes.ToLower(request), []byte(strings.ToLower(c.Text))) || !p.cut.CompareAndSwap(c, nil) {
			return nil
		}
		if c.Answered {
			pending.Store(c)
			return nil
		}
		return c
	})
	if _ = client.Close(); made.Load() != nil {
		select {
		case <-time.After(made.Load().Linger):
		case <-p.over:
		}
	}
	_ = server.Close()
	answers.Wait()
}

// pump copies until either side closes, or until cut returns a Cut, which it stores in made.
func (p *Proxy) pump(from, to net.Conn, made *atomic.Pointer[Cut], cut func([]byte) *Cut) {
	buf := make([]byte, 16<<10)
	for {
		n, err := from.Read(buf)
		// SetDown closes one connection after another, and a quick retry must not get past it on a later one.
		if err != nil || p.isDown() {
			return
		}
		if c := cut(buf[:n]); c != nil {
			if made.Store(c); c.Down {
				p.SetDown(true)
			}
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
