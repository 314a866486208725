// Package programs_test runs unmodified librdmacm programs on the preload library, over sim.
package programs_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

// setting is an rdma-core release, and counters for the processes that run on it.
type setting struct {
	t      *testing.T
	prefix string // empty for the system's
	stats  testrun.Stats
}

func onEachRelease(t *testing.T, name string, test func(setting)) {
	t.Run(name+"/system", func(t *testing.T) { test(setting{t, "", testrun.NewStats(t)}) })
	t.Run(name+"/65", func(t *testing.T) { test(setting{t, testrun.Conda(t, "rdma65"), testrun.NewStats(t)}) })
}

// command prefers the release's own build of a program. Others run on the release's libraries.
func (s setting) command(host, line string, env ...string) testrun.Command {
	args := strings.Fields(line)
	env = append(env, "LD_PRELOAD="+testrun.Built(s.t, "lib/libodl_tb5_verbs.so"), "ODL_SIM_HOST="+host, s.stats.Env())
	if s.prefix != "" {
		env = append(env, "LD_LIBRARY_PATH="+filepath.Join(s.prefix, "lib"))
		if own := filepath.Join(s.prefix, "bin", args[0]); exists(own) {
			args[0] = own
		}
	}
	args[0] = testrun.Tool(s.t, args[0])
	return testrun.Command{Args: args, Env: env}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func freePort(t *testing.T, ip string) netip.AddrPort {
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil && ip == "::1" {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	require.NoError(t, err)
	defer listener.Close()
	return netip.MustParseAddrPort(listener.Addr().String())
}

// isListening looks without connecting, which would trouble the server under test.
func isListening(port uint16) bool {
	v4, _ := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6") // absent without IPv6
	return slices.ContainsFunc(strings.Split(string(v4)+string(v6), "\n"), func(line string) bool {
		fields := strings.Fields(line)
		return len(fields) > 3 && strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) && fields[3] == "0A"
	})
}

// pair runs a server and a client on two pretend hosts, and returns what they printed. ADDR and
// PORT in their command lines stand for at.
func (s setting) pair(at netip.AddrPort, server, client string, env ...string) (serverSaid, clientSaid string) {
	s.t.Helper()
	fill := strings.NewReplacer("ADDR", at.Addr().String(), "PORT", strconv.Itoa(int(at.Port()))).Replace
	serving := testrun.Start(s.t, s.command("a", fill(server), env...))
	for deadline := time.Now().Add(time.Minute); !isListening(at.Port()); time.Sleep(10 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "the server does not listen:\n%s", serving.Output())
	}
	clientSaid = testrun.Run(s.t, s.command("b", fill(client), env...))
	return serving.Succeed().Output, clientSaid
}

func TestRping(t *testing.T) {
	const count, size = 20, 30000
	for _, c := range []struct{ name, ip, flags, faults string }{
		{"plain", "127.0.0.1", "", ""},
		{"own queue pair", "127.0.0.1", "-q", ""},
		{"IPv6 and loss", "::1", "", "loss=0.03,seed=1"},
	} {
		onEachRelease(t, c.name, func(s setting) {
			flags := fmt.Sprintf("-V -C %d -S %d -a ADDR -p PORT %s", count, size, c.flags)
			_, said := s.pair(freePort(s.t, c.ip), "rping -s "+flags, "rping -c "+flags, "ODL_SIM="+c.faults)
			require.NotContains(s.t, said, "mismatch")
			s.stats.RequireBytes("sim", 2*count*size)
		})
	}
}

func TestPerftest(t *testing.T) {
	const count = 50
	for _, c := range []struct {
		program string
		size    uint64
	}{
		{"ib_send_bw -s 65536", 65536}, {"ib_write_bw -s 65536", 65536}, {"ib_read_bw -s 65536", 65536},
		{"ib_send_lat -s 64", 64}, {"ib_write_lat -s 64", 64}, {"ib_read_lat -s 64", 64},
		{"ib_atomic_bw", 8}, {"ib_atomic_lat", 8},
		{"ib_write_bw -s 4096 -q 4", 4 * 4096}, {"ib_send_lat -s 2048 -c UD", 2048},
	} {
		onEachRelease(t, c.program, func(s setting) {
			line := fmt.Sprintf("%s -R -F -n %d -p PORT", c.program, count)
			_, said := s.pair(freePort(s.t, "127.0.0.1"), line, line+" ADDR")
			require.Regexp(s.t, `rdma_cm QPs\s*: ON`, said)
			require.Contains(s.t, said, "#iterations")
			s.stats.RequireBytes("sim", count*c.size)
		})
	}
}

func TestExamples(t *testing.T) {
	onEachRelease(t, "synchronous endpoints", func(s setting) {
		served, said := s.pair(freePort(s.t, "127.0.0.1"), "rdma_server -s ADDR -p PORT", "rdma_client -s ADDR -p PORT")
		require.Contains(s.t, served, "rdma_server: end 0")
		require.Contains(s.t, said, "rdma_client: end 0")
		s.stats.RequireBytes("sim", 2*16)
	})
	onEachRelease(t, "many connections, migrated", func(s setting) {
		const flags = " -p PORT -c 16 -C 10 -S 1000 -m"
		s.pair(freePort(s.t, "127.0.0.1"), "ucmatose -b ADDR"+flags, "ucmatose -s ADDR"+flags)
		s.stats.RequireBytes("sim", 2*16*10*1000)
	})
	onEachRelease(t, "datagrams", func(s setting) {
		// udaddy's port is fixed, so each run takes a loopback address of its own.
		at := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 1, byte(rand.Uint()), 1}), 7174)
		s.pair(at, "udaddy -b ADDR -C 10 -S 1000", "udaddy -s ADDR -C 10 -S 1000")
		s.stats.RequireBytes("sim", 2*10*1000)
	})
}

func (s setting) cmcheck(check string, env ...string) testrun.Command {
	return s.command("a", testrun.Built(s.t, "test/cmcheck")+" "+check, append(env, "ODL_LINK=sim")...)
}

func TestInterface(t *testing.T) {
	for check, bytes := range map[string]uint64{"connection": 4000, "datagram": 2000, "rejection": 0, "refusals": 0, "waiting": 0} {
		onEachRelease(t, check, func(s setting) {
			require.Empty(s.t, testrun.Run(s.t, s.cmcheck(check)))
			if bytes > 0 {
				s.stats.RequireBytes("sim", bytes)
			}
		})
	}
}

func TestChoiceOfConnectionManager(t *testing.T) {
	s := setting{t, "", testrun.NewStats(t)}
	testrun.Run(t, s.cmcheck("refusals", "ODL_VERBS_CM=ODL"))

	bad := testrun.Start(t, s.cmcheck("refusals", "ODL_VERBS_CM=tcp")).Wait()
	require.NotZero(t, bad.Code)
	require.Contains(t, bad.Output, `ODL_VERBS_CM is "tcp", but must be odl or kernel`)

	// The kernel's manager either is missing or does not know the device, so it must fail.
	kernel := testrun.Start(t, s.cmcheck("refusals", "ODL_VERBS_CM=Kernel")).Wait()
	require.Equal(t, 1, kernel.Code)
	require.NotContains(t, kernel.Output, "odl:")
}
