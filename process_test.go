package odl_test

// Tests with the two ends in different processes, on different pretend hosts.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl"
	"odl/internal/testrun"
)

const (
	listening = "the server is listening"
	// Each role is also the first part of its host's name.
	server, client = "server", "client"
)

// onHost starts a role on a host of its own. The hosts' names end with the test's own process id.
func onHost(t *testing.T, role string, env ...string) *testrun.Process {
	return testrun.StartSelf(t, role, append(env, fmt.Sprintf("ODL_SIM_HOST=%s%d", role, os.Getpid()))...)
}

func serverAt(port int) string { return fmt.Sprintf("%s%d:%d", server, os.Getppid(), port) }

// inPair runs the two roles, and returns odl's counters in the test's own process. The client is given the
// server's process id, and the test does not wait for the server unless it is to succeed.
func inPair(t *testing.T, serve func(), call func(serverPID int), serverSucceeds bool, env ...string) (_ testrun.Stats, isTest bool) {
	switch testrun.Role() {
	case server:
		serve()
	case client:
		pid, err := strconv.Atoi(os.Getenv("SERVER_PID"))
		require.NoError(t, err)
		call(pid)
	default:
		stats := testrun.NewStats(t)
		env = append(env, stats.Env())
		serving := onHost(t, server, env...)
		serving.WaitFor(listening)
		onHost(t, client, append(env, fmt.Sprint("SERVER_PID=", serving.Pid()))...).Succeed()
		if serverSucceeds {
			serving.Succeed()
		}
		return stats, true
	}
	return testrun.Stats{}, false
}

func acceptOne(t *testing.T, listener net.Listener) net.Conn {
	fmt.Println(listening)
	conn, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func dial(t *testing.T, address string) net.Conn {
	conn, err := odl.Dial(address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// freeze returns once a process has stopped.
func freeze(t *testing.T, pid int) {
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	require.Eventually(t, func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/stat", pid, thread.Name()))
			if !bytes.Contains(stat, []byte(") T ")) {
				return false
			}
		}
		return true
	}, time.Minute, time.Millisecond)
}

// The client ends as soon as Close returns. Its only path has a lossy cable, which is out for a while.
func TestAStreamCrossesAChainThroughAnUnplug(t *testing.T) {
	want := noise(24 << 20)
	cables := fmt.Sprintf("ODL_SIM_CABLES=%[1]s%[3]d-middle:loss=1%%,middle-%[2]s%[3]d:unplug=50ms:replug=1500ms", client, server, os.Getpid())
	stats, isTest := inPair(t, func() {
		conn := acceptOne(t, listen(t, ":7000"))
		require.Contains(t, conn.RemoteAddr().String(), fmt.Sprintf("%s%d:", client, os.Getppid()))
		got, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got))
	}, func(int) {
		_, err := odl.Dial("nowhere:7000")
		require.ErrorContains(t, err, `no cable leads to a host named "nowhere"`)
		conn := dial(t, serverAt(7000))
		_, err = conn.Write(want[:len(want)-100_000])
		require.NoError(t, err)
		_, err = conn.Write(want[len(want)-100_000:])
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	}, true, cables, "ODL_SIM=rate=1Gbps")
	if isTest {
		stats.RequireBytes("sim", uint64(len(want)))
		stats.RequireRetransmits("sim")
	}
}

func TestAKilledPeerIsAResetAndNotAnEnd(t *testing.T) {
	stats, isTest := inPair(t, func() {
		conn := acceptOne(t, listen(t, ":7000"))
		_, _ = io.Copy(conn, conn)
	}, func(serverPID int) {
		conn := dial(t, serverAt(7000))
		requireCarries(t, conn, conn)
		require.NoError(t, syscall.Kill(serverPID, syscall.SIGKILL))
		_, err := conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, syscall.ECONNRESET)
		_, err = conn.Write([]byte{1})
		require.ErrorIs(t, err, syscall.ECONNRESET)
		_, err = odl.Dial(serverAt(7000))
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	}, false)
	if isTest {
		stats.RequireBytes("sim", 5)
	}
}

func TestAStoppedPeerHoldsNoCallPastItsDeadline(t *testing.T) {
	stats, isTest := inPair(t, func() {
		listener := listen(t, ":7000")
		abandoned, sibling := acceptOne(t, listener), acceptOne(t, listener)
		got, err := io.ReadAll(abandoned)
		require.ErrorIs(t, err, syscall.ECONNRESET)
		require.Empty(t, got)
		_, err = io.Copy(sibling, sibling)
		require.NoError(t, err)
	}, func(serverPID int) {
		abandoned, sibling := dial(t, serverAt(7000)), dial(t, serverAt(7000))
		freeze(t, serverPID)

		// The buffer is on loan, and is unmapped before the peer asks for it.
		buffer, err := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ, syscall.MAP_PRIVATE|syscall.MAP_ANON)
		require.NoError(t, err)
		time.AfterFunc(100*time.Millisecond, func() { _ = abandoned.SetDeadline(time.Now()) })
		_, err = abandoned.Write(buffer)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.NoError(t, syscall.Munmap(buffer))
		require.NoError(t, abandoned.SetDeadline(time.Time{}))
		_, err = abandoned.Write([]byte{1})
		require.ErrorIs(t, err, syscall.ECONNABORTED)

		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err = odl.DialContext(ctx, serverAt(7000))
		require.True(t, os.IsTimeout(err), "%v", err)

		require.NoError(t, syscall.Kill(serverPID, syscall.SIGCONT))
		requireCarries(t, sibling, sibling)
	}, true)
	if isTest {
		stats.RequireBytes("sim", 10)
	}
}

func TestCloseSaysWhatHasNotArrivedAndGoesOnSending(t *testing.T) {
	stats, isTest := inPair(t, func() {
		listener := listen(t, ":7000")
		got, err := io.ReadAll(acceptOne(t, listener))
		require.NoError(t, err)
		require.Equal(t, "last words", string(got))
	}, func(serverPID int) {
		conn, witness := dial(t, serverAt(7000)), dial(t, serverAt(7000))
		freeze(t, serverPID)
		_, err := conn.Write([]byte("last words"))
		require.NoError(t, err)
		require.ErrorContains(t, conn.Close(), "has not all arrived")
		require.NoError(t, syscall.Kill(serverPID, syscall.SIGCONT))
		_, err = witness.Read(make([]byte, 1))
		require.ErrorIs(t, err, syscall.ECONNRESET, "the server ends without accepting this one")
	}, true)
	if isTest {
		stats.RequireBytes("sim", 10)
	}
}

// The stopped process has the first place of the number that the client listens on, on the same host.
func TestAStoppedListenerDoesNotHideAnother(t *testing.T) {
	if testrun.Role() == "" {
		stats := testrun.NewStats(t)
		env := []string{stats.Env(), "ODL_SIM_HOST=" + ownName()}
		stopped := testrun.StartSelf(t, server, env...)
		stopped.WaitFor(listening)
		freeze(t, stopped.Pid())
		calling := testrun.StartSelf(t, client, env...)
		calling.WaitFor("carried")
		stopped.Signal(syscall.SIGKILL)
		calling.Succeed()
		stats.RequireBytes("shm", 5)
	} else if testrun.Role() == server {
		acceptOne(t, listen(t, ":7000"))
	} else {
		a, b := connect(t, listen(t, ":7096"))
		requireCarries(t, a, b)
		fmt.Println("carried")
	}
}

func TestLocalhostRefusesOtherHosts(t *testing.T) {
	stats, isTest := inPair(t, func() {
		listen(t, "localhost:7001")
		conn := acceptOne(t, listen(t, ":7000"))
		_, _ = io.Copy(conn, conn)
	}, func(int) {
		_, err := odl.Dial(serverAt(7001))
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		conn := dial(t, serverAt(7000))
		requireCarries(t, conn, conn)
	}, true)
	if isTest {
		stats.RequireBytes("sim", 10)
	}
}
