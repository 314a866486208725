package odl_test

// Tests with both ends in one process.

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
	"golang.org/x/sync/errgroup"

	"odl"
	"odl/internal/testrun"
)

const lossy = "ODL_SIM=loss=0.02,dup=0.01,reorder=0.01"

// onLink runs a subtest in a process of its own, and requires that many bytes to have crossed the link.
// The lossy link must also have repaired a frame.
func onLink(t *testing.T, name string, atLeast uint64, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if testrun.Role() != "" {
			test(t)
			return
		}
		stats, link := testrun.NewStats(t), strings.TrimPrefix(name, "lossy-")
		env := []string{"ODL_LINK=" + link, "ODL_SIM_HOST=" + ownName(), stats.Env()}
		if name != link {
			env = append(env, lossy)
		}
		require.Contains(t, testrun.StartSelf(t, "both ends", env...).Succeed().Output, "--- PASS: "+t.Name())
		stats.RequireBytes(link, atLeast)
		if name != link {
			stats.RequireRetransmits(link)
		}
	})
}

func onEachLink(t *testing.T, atLeast uint64, test func(*testing.T)) {
	onLink(t, "shm", atLeast, test)
	onLink(t, "lossy-sim", atLeast, test)
}

// ownName returns a host name that no other run of the tests has.
func ownName() string { return fmt.Sprintf("test%d", os.Getpid()) }

func noise(length int) []byte {
	b := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func listen(t *testing.T, address string) net.Listener {
	listener, err := odl.Listen(address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func connect(t *testing.T, listener net.Listener) (dialed, accepted net.Conn) {
	dialed, err := odl.Dial(listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = dialed.Close() })
	accepted, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = accepted.Close() })
	return dialed, accepted
}

// requireCarries sends a few bytes from one end to the other.
func requireCarries(t *testing.T, from, to net.Conn) {
	_, err := from.Write([]byte("hello"))
	require.NoError(t, err)
	got := make([]byte, 5)
	_, err = io.ReadFull(to, got)
	require.NoError(t, err)
	require.Equal(t, "hello", string(got))
}

func TestConn(t *testing.T) {
	onEachLink(t, 1<<20, func(t *testing.T) {
		listener := listen(t, ":0")
		nettest.TestConn(t, func() (dialed, accepted net.Conn, stop func(), err error) {
			dialed, err = odl.Dial(listener.Addr().String())
			if err == nil {
				accepted, err = listener.Accept()
			}
			return dialed, accepted, func() { _, _ = dialed.Close(), accepted.Close() }, err
		})
	})
}

// The sizes lie on both sides of each limit at which a piece travels in another way, and the short
// deadlines must lose nothing.
func TestEverySizeBothWaysAtOnce(t *testing.T) {
	const total = 48 << 20
	onEachLink(t, 2*total, func(t *testing.T) {
		sizes := []int{1, 4000, 4001, 32 << 10, 32<<10 + 1, 128<<10 - 1, 128 << 10, 1 << 20, 4<<20 + 1, 9 << 20}
		want := noise(total)
		move := func(call func([]byte) (int, error), setDeadline func(time.Time) error, buffer []byte) error {
			for len(buffer) > 0 {
				var deadline time.Time
				if rand.N(3) == 0 {
					deadline = time.Now().Add(rand.N(time.Millisecond))
				}
				_ = setDeadline(deadline)
				n, err := call(buffer[:min(len(buffer), sizes[rand.N(len(sizes))])])
				if err != nil && !os.IsTimeout(err) {
					return err
				}
				buffer = buffer[n:]
			}
			return nil
		}
		a, b := connect(t, listen(t, ":0"))
		var ends errgroup.Group
		for _, conn := range []net.Conn{a, b} {
			ends.Go(func() error { return move(conn.Write, conn.SetWriteDeadline, want) })
			ends.Go(func() error {
				got := make([]byte, total)
				err := move(conn.Read, conn.SetReadDeadline, got)
				assert.True(t, bytes.Equal(want, got))
				return err
			})
		}
		require.NoError(t, ends.Wait())
	})
}

func TestHTTP(t *testing.T) {
	const clients, requests, size = 8, 5, 300_000
	onEachLink(t, 2*2*clients*requests*size, func(t *testing.T) {
		for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
			server := &httptest.Server{Listener: listen(t, ":0"), EnableHTTP2: true, Config: &http.Server{
				Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					w.Header().Set("Digest", fmt.Sprintf("%x", sha256.Sum256(body)))
					_, _ = w.Write(body)
				}),
			}}
			if protocol == "HTTP/2.0" {
				server.StartTLS()
			} else {
				server.Start()
			}
			transport := server.Client().Transport.(*http.Transport)
			transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return odl.DialContext(ctx, address) }
			if transport.TLSClientConfig != nil {
				transport.TLSClientConfig.ServerName = "example.com" // which httptest's certificate is for
			}
			var all errgroup.Group
			for client := range clients {
				all.Go(func() error { return post(t, server, protocol, requests, noise(size+client)) })
			}
			require.NoError(t, all.Wait())
			server.Close()
		}
	})
}

func post(t *testing.T, server *httptest.Server, protocol string, times int, body []byte) error {
	for range times {
		response, err := server.Client().Post(server.URL, "", bytes.NewReader(body))
		if err != nil {
			return err
		}
		echo, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil {
			return err
		}
		assert.Equal(t, protocol, response.Proto)
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(body)), response.Header.Get("Digest"))
		assert.True(t, bytes.Equal(body, echo))
	}
	return nil
}

func TestEnds(t *testing.T) {
	onLink(t, "sim", 1, func(t *testing.T) {
		listener := listen(t, ":0")
		a, b := connect(t, listener)
		requireCarries(t, a, b)
		require.NoError(t, a.(interface{ CloseWrite() error }).CloseWrite())
		_, err := b.Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)
		_, err = a.Write([]byte{1})
		require.ErrorIs(t, err, syscall.EPIPE)

		unaccepted, err := odl.Dial(listener.Addr().String())
		require.NoError(t, err)
		defer unaccepted.Close()
		require.NoError(t, listener.Close())
		_, err = listener.Accept()
		require.ErrorIs(t, err, net.ErrClosed)
		_, err = unaccepted.Read(make([]byte, 1))
		require.ErrorIs(t, err, syscall.ECONNRESET)
		requireCarries(t, b, a)

		// The number is free again, though the last listener's connection still has its place.
		c, d := connect(t, listen(t, listener.Addr().String()))
		requireCarries(t, c, d)

		require.NoError(t, c.Close())
		require.ErrorIs(t, c.Close(), net.ErrClosed)
		_, err = d.Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)
		_, err = d.Write([]byte{1})
		require.ErrorIs(t, err, syscall.EPIPE)
	})
}

func TestAddresses(t *testing.T) {
	onLink(t, "sim", 1, func(t *testing.T) {
		name := os.Getenv("ODL_SIM_HOST")
		listener := listen(t, "0.0.0.0:http")
		require.Equal(t, []string{"odl", name + ":80"}, []string{listener.Addr().Network(), listener.Addr().String()})
		for _, address := range []string{":80", "localhost:80", "127.0.0.1:80", "[::1]:80", " " + strings.ToUpper(name) + " : 80 "} {
			dialed, err := odl.Dial(address)
			require.NoError(t, err)
			accepted, err := listener.Accept()
			require.NoError(t, err)
			require.Equal(t, listener.Addr(), dialed.RemoteAddr())
			require.Equal(t, dialed.LocalAddr(), accepted.RemoteAddr())
			requireCarries(t, dialed, accepted)
			_, _ = dialed.Close(), accepted.Close()
		}
		for address, want := range map[string]string{
			":80": "address already in use", "other:81": "this host's name is " + name,
			"80": "missing port", ":65536": "not a number from 0 to 65535",
		} {
			_, err := odl.Listen(address)
			require.ErrorContains(t, err, want)
		}
		_, err := odl.Dial(":81")
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		_, err = odl.Dial("0.0.0.1:80")
		require.ErrorContains(t, err, "odl finds hosts by name")
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = odl.DialContext(canceled, ":80")
		require.ErrorIs(t, err, context.Canceled)
	})
}

// Numbers that differ by 96 have the same eight places among the core's ports.
func TestPortsThatSharePlaces(t *testing.T) {
	onLink(t, "sim", 1, func(t *testing.T) {
		var listeners []net.Listener
		for i := range 8 {
			listeners = append(listeners, listen(t, fmt.Sprintf(":%d", 1000+96*i)))
		}
		_, err := odl.Listen(fmt.Sprintf(":%d", 1000+96*8))
		require.ErrorContains(t, err, "other listeners have all 8 of the places")
		for _, listener := range listeners {
			a, b := connect(t, listener)
			require.Equal(t, listener.Addr(), b.LocalAddr())
			requireCarries(t, a, b)
			_, _, _ = a.Close(), b.Close(), listener.Close()
		}
	})
}
