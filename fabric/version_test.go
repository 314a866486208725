package fabric

import (
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"odl/fabric/internal/link/local"
)

// On one host, version 1 hangs up on a greeting of ours and goes on listening.
func TestHangUpOfAnotherVersionIsExplained(t *testing.T) {
	a := openSide(t, testLinks["shm"], Config{})
	core, logged := observer.New(zap.WarnLevel)
	a.locked(func() { a.port.Log = zap.New(core) })
	old := Address{Host: a.address.Host, Port: 1}
	listener, err := net.Listen("unixpacket", local.SocketName(fmt.Sprintf("%04x/%d", old.Host.LID(), old.Port)))
	require.NoError(t, err)
	defer listener.Close()
	a.peer, err = a.Peer(old)
	require.NoError(t, err)
	a.post(Op{})
	caller, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, caller.Close())

	require.Equal(t, ErrPeerLost, a.await(Sent).Status)
	require.Equal(t, 1, logged.FilterMessageSnippet("it may not speak protocol version 3").Len())
}

func TestAddressOfAnotherVersionIsNamed(t *testing.T) {
	text := Address{Host: 1, Port: 1}.Bytes()
	text[1] = 1
	_, err := ParseAddress(text[:])
	require.ErrorContains(t, err, "protocol version 1, and we speak 3")
}
