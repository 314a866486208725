package handshake

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

const patience = 30 * time.Second

var (
	stream   = Service{PortSpace: 0x106}
	datagram = Service{PortSpace: 0x111, Datagram: true}
	loopback = netip.MustParseAddrPort("127.0.0.1:0")

	activeParams = Params{
		GID: [16]byte{0xfe, 0x80}, QPN: 0x123456, PSN: 9, LID: 17, MTU: 5,
		ResponderResources: 2, InitiatorDepth: 3, RetryCount: 6, RNRRetryCount: 7,
	}
	passiveParams = Params{QPN: 0x654321, QKey: 77, LID: 18, MTU: 4}
)

func newChannel(t *testing.T) *Channel {
	c, err := NewChannel()
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func newID(t *testing.T, service Service) *ID {
	id := NewID(newChannel(t), service, zap.NewNop())
	t.Cleanup(id.Destroy)
	return id
}

func readable(c *Channel, wait time.Duration) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(c.Fd()), Events: unix.POLLIN}}, int(wait.Milliseconds()))
		if err != unix.EINTR {
			return n == 1
		}
	}
}

func expect(t *testing.T, id *ID, kind EventKind, status int) *Event {
	t.Helper()
	require.True(t, readable(id.channel, patience), "no event came")
	e := id.channel.Next()
	e.Ack()
	if e.Listener != nil {
		t.Cleanup(e.ID.Destroy)
	}
	require.Equal(t, [2]int{int(kind), status}, [2]int{int(e.Kind), e.Status})
	return e
}

func listen(t *testing.T, service Service) *ID {
	id := newID(t, service)
	require.NoError(t, id.Bind(loopback))
	require.NoError(t, id.Listen())
	return id
}

func resolve(t *testing.T, service Service, to netip.AddrPort) *ID {
	id := newID(t, service)
	require.NoError(t, id.ResolveAddr(netip.AddrPort{}, to))
	expect(t, id, AddrResolved, 0)
	require.NoError(t, id.ResolveRoute())
	expect(t, id, RouteResolved, 0)
	return id
}

func dial(t *testing.T, service Service, to netip.AddrPort) *ID {
	id := resolve(t, service, to)
	require.NoError(t, id.Connect(activeParams, []byte("request")))
	return id
}

func requesting(t *testing.T, service Service) (active, passive *ID) {
	listener := listen(t, service)
	active = dial(t, service, listener.Info().Src)
	e := expect(t, listener, ConnectRequest, 0)
	require.Equal(t, "request", text(e))
	require.Same(t, listener, e.Listener)
	return active, e.ID
}

func connected(t *testing.T) (active, passive *ID) {
	active, passive = requesting(t, stream)
	require.NoError(t, passive.Accept(passiveParams, []byte("reply")))
	require.Equal(t, "reply", text(expect(t, active, ConnectResponse, 0)))
	require.NoError(t, active.Establish())
	expect(t, passive, Established, 0)
	return active, passive
}

func text(e *Event) string { return string(bytes.TrimRight(e.Data, "\x00")) }

const brief = 50 * time.Millisecond

func override(t *testing.T, timeout *time.Duration, value time.Duration) {
	set := func(d time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		*timeout = d
	}
	old := *timeout
	set(value)
	t.Cleanup(func() { set(old) })
}

func TestEachSideLearnsOfTheOther(t *testing.T) {
	active, passive := connected(t)
	a, p := active.Info(), passive.Info()
	require.Equal(t, passiveParams, *a.Peer)
	require.Equal(t, activeParams, *p.Peer)
	require.Equal(t, a.Src, p.Dst)
	require.Equal(t, a.Dst, p.Src)
	require.ErrorIs(t, passive.NotifyEstablished(), unix.EISCONN)
}

func TestEachSideGetsOneDisconnection(t *testing.T) {
	active, passive := connected(t)
	require.NoError(t, active.Disconnect())
	for _, id := range []*ID{active, passive} {
		expect(t, id, Disconnected, 0)
		require.NoError(t, id.Disconnect())
		require.False(t, readable(id.channel, 0))
	}
}

func TestABegunDisconnectionIsReportedLater(t *testing.T) {
	active, passive := connected(t)
	start := time.Now()
	require.NoError(t, active.BeginDisconnect())
	require.NoError(t, active.BeginDisconnect())
	expect(t, active, Disconnected, 0)
	require.GreaterOrEqual(t, time.Since(start), disconnectDelay)
	expect(t, passive, Disconnected, 0)
	require.False(t, readable(active.channel, 10*disconnectDelay))
}

func TestADestroyedIDReportsNoDisconnection(t *testing.T) {
	active, passive := connected(t)
	require.NoError(t, active.BeginDisconnect())
	active.Destroy()
	expect(t, passive, Disconnected, 0)
	require.False(t, readable(active.channel, 10*disconnectDelay))
}

func TestDestroyingDisconnects(t *testing.T) {
	active, passive := connected(t)
	passive.Destroy()
	expect(t, active, Disconnected, 0)
}

func TestDisconnectingRightAfterAccepting(t *testing.T) {
	active, passive := requesting(t, stream)
	require.NoError(t, passive.Accept(passiveParams, nil))
	require.NoError(t, passive.Disconnect())
	expect(t, active, ConnectResponse, 0)
	require.NoError(t, active.Establish())
	expect(t, active, Disconnected, 0)
}

func TestRefusals(t *testing.T) {
	t.Run("a request", func(t *testing.T) {
		active, passive := requesting(t, stream)
		require.NoError(t, passive.Reject(ReasonConsumer, []byte("busy")))
		require.Equal(t, "busy", text(expect(t, active, Rejected, ReasonConsumer)))
	})
	t.Run("a reply", func(t *testing.T) {
		active, passive := requesting(t, stream)
		require.NoError(t, passive.Accept(passiveParams, nil))
		expect(t, active, ConnectResponse, 0)
		require.NoError(t, active.Reject(ReasonVendorOption, []byte("no")))
		require.Equal(t, "no", text(expect(t, passive, Rejected, ReasonVendorOption)))
	})
	t.Run("the requester leaves", func(t *testing.T) {
		active, passive := requesting(t, stream)
		active.Destroy()
		expect(t, passive, Rejected, ReasonConsumer)
		require.ErrorIs(t, passive.Accept(passiveParams, nil), unix.EINVAL)
	})
	t.Run("the listener leaves", func(t *testing.T) {
		listener := listen(t, stream)
		active := dial(t, stream, listener.Info().Src)
		require.True(t, readable(listener.channel, patience))
		listener.Destroy()
		require.False(t, readable(listener.channel, 0))
		expect(t, active, Rejected, ReasonConsumer)
	})
	t.Run("nobody listens", func(t *testing.T) {
		deaf := newID(t, stream)
		require.NoError(t, deaf.Bind(loopback))
		expect(t, dial(t, stream, deaf.Info().Src), Rejected, ReasonNoListener)
	})
	t.Run("another port space", func(t *testing.T) {
		expect(t, dial(t, datagram, listen(t, stream).Info().Src), Unreachable, datagramNoListener)
	})
}

func TestAListenerMayBeLate(t *testing.T) {
	override(t, &listenGrace, patience)
	listener := newID(t, stream)
	require.NoError(t, listener.Bind(loopback))
	active := dial(t, stream, listener.Info().Src)
	require.False(t, readable(active.channel, brief))
	require.NoError(t, listener.Listen())
	require.Equal(t, active.Info().Src, expect(t, listener, ConnectRequest, 0).ID.Info().Dst)
}

func TestDatagramService(t *testing.T) {
	active, passive := requesting(t, datagram)
	require.NoError(t, passive.Accept(passiveParams, []byte("reply")))
	require.Equal(t, "reply", text(expect(t, active, Established, 0)))
	require.Equal(t, passiveParams, *active.Info().Peer)
	require.ErrorIs(t, active.Disconnect(), unix.EINVAL)

	active, passive = requesting(t, datagram)
	require.NoError(t, passive.Reject(ReasonConsumer, nil))
	expect(t, active, Unreachable, datagramRejected)
}

func TestTooMuchPrivateDataCanBeTriedAgain(t *testing.T) {
	listener := listen(t, stream)
	active := resolve(t, stream, listener.Info().Src)
	full := bytes.Repeat([]byte{0xa5}, 255)
	require.ErrorIs(t, active.Connect(activeParams, full[:57]), unix.EINVAL)
	require.NoError(t, active.Connect(activeParams, full[:56]))
	e := expect(t, listener, ConnectRequest, 0)
	require.Equal(t, full[:56], e.Data)
	require.ErrorIs(t, e.ID.Reject(ReasonConsumer, full[:149]), unix.EINVAL)
	require.ErrorIs(t, e.ID.Accept(passiveParams, full[:197]), unix.EINVAL)
	require.NoError(t, e.ID.Accept(passiveParams, full[:196]))
	require.Equal(t, full[:196], expect(t, active, ConnectResponse, 0).Data)
}

func TestCallsOutOfOrder(t *testing.T) {
	id := newID(t, stream)
	for _, err := range []error{
		id.ResolveRoute(), id.Connect(activeParams, nil), id.Accept(passiveParams, nil),
		id.Reject(ReasonConsumer, nil), id.Establish(), id.Disconnect(), listen(t, stream).Bind(loopback),
	} {
		require.ErrorIs(t, err, unix.EINVAL)
	}
}

func TestAListenerKeepsToItsAddress(t *testing.T) {
	at := listen(t, stream).Info().Src
	require.ErrorIs(t, newID(t, stream).Bind(at), unix.EADDRINUSE)
	// Binding would fail if the listener had taken the port on every address.
	beside := newID(t, stream)
	require.NoError(t, beside.Bind(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), at.Port())))
	expect(t, dial(t, stream, beside.Info().Src), Rejected, ReasonNoListener)
}

func TestAPortIsFreeWhileItsConnectionsLive(t *testing.T) {
	listener := listen(t, stream)
	at := listener.Info().Src
	dial(t, stream, at)
	expect(t, listener, ConnectRequest, 0)
	listener.Destroy()
	again := newID(t, stream)
	require.NoError(t, again.Bind(at))
	require.NoError(t, again.Listen())
}

func TestStrangersDoNotReachTheApplication(t *testing.T) {
	listener := listen(t, stream)
	t.Run("are dropped", func(t *testing.T) {
		override(t, &requestTimeout, brief)
		for _, greeting := range [][]byte{nil, make([]byte, 48), message{kind: ready}.encode()} {
			conn, err := net.Dial("tcp", listener.Info().Src.String())
			require.NoError(t, err)
			require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
			_, _ = conn.Write(greeting) // it may have been dropped already
			_, err = conn.Read(make([]byte, 1))
			require.Equal(t, unix.ECONNRESET, Errno(err))
			conn.Close()
		}
	})
	require.False(t, readable(listener.channel, 0))
	dial(t, stream, listener.Info().Src)
	expect(t, listener, ConnectRequest, 0)
}

func TestAnotherKindOfServer(t *testing.T) {
	server, err := net.Listen("tcp", loopback.String())
	require.NoError(t, err)
	defer server.Close()
	at := netip.MustParseAddrPort(server.Addr().String())

	active := dial(t, stream, at)
	conn, err := server.Accept()
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "220 this is a mail server, and it is ready for your mail\r\n")
	require.NoError(t, err)
	expect(t, active, ConnectError, -int(unix.EPROTO))

	override(t, &answerTimeout, brief)
	expect(t, dial(t, stream, at), Unreachable, -int(unix.ETIMEDOUT))
}

func TestRequestsPastTheBacklogWait(t *testing.T) {
	listener := listen(t, stream)
	const clients = maxBacklog + 20
	for range clients {
		conn, err := net.Dial("tcp", listener.Info().Src.String())
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Write(sample.encode())
		require.NoError(t, err)
	}
	queued := func() int {
		mu.Lock()
		defer mu.Unlock()
		return listener.channel.queue.Len()
	}
	require.Eventually(t, func() bool { return queued() == maxBacklog }, patience, time.Millisecond)
	for range clients {
		expect(t, listener, ConnectRequest, 0)
	}
}

func TestMigratingTakesQueuedRequestsAlong(t *testing.T) {
	to := newChannel(t)
	listener := listen(t, stream)
	from := listener.channel
	active := dial(t, stream, listener.Info().Src)
	require.True(t, readable(from, patience))
	listener.Migrate(to)
	require.False(t, readable(from, 0))
	passive := expect(t, listener, ConnectRequest, 0).ID
	require.Same(t, to, passive.channel)
	active.Destroy()
	expect(t, passive, Rejected, ReasonConsumer)
}

func TestDestroyWaitsForAcknowledgement(t *testing.T) {
	id := newID(t, stream)
	require.NoError(t, id.ResolveAddr(netip.AddrPort{}, loopback))
	e := id.channel.Next()
	done := make(chan struct{})
	go func() {
		id.Destroy()
		close(done)
	}()
	select {
	case <-done:
		t.Fatal("the id was destroyed under an event")
	case <-time.After(brief):
	}
	e.Ack()
	<-done
}
