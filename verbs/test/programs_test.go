package test_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
	"odl/verbs/internal/pairtest"
)

func TestDevinfo(t *testing.T) {
	pairtest.OnEachRelease(t, "verbose", func(s pairtest.Setting) {
		said := testrun.Run(s.T, s.Command("a", "ibv_devinfo -v"))
		for _, line := range []string{`hca_id:\s+odl_tb5_0`, `state:\s+PORT_ACTIVE`, `link_layer:\s+InfiniBand`, `GID\[ +0\]:\s+fe80:`} {
			require.Regexp(s.T, line, said)
		}
	})
}

func TestPingPong(t *testing.T) {
	const count, size = 100, 2048
	for _, program := range []string{
		"rc_pingpong", "uc_pingpong", "ud_pingpong", "srq_pingpong",
		"rc_pingpong -e", "uc_pingpong -e", "ud_pingpong -e", "srq_pingpong -e",
		"rc_pingpong -N", "rc_pingpong -g 0", "ud_pingpong -g 0",
	} {
		pairtest.OnEachRelease(t, program, func(s pairtest.Setting) {
			served, said := s.Twins(fmt.Sprintf("ibv_%s -c -n %d -s %d", program, count, size))
			require.NotContains(s.T, served, "invalid data")
			require.Contains(s.T, said, fmt.Sprintf("%d iters in", count))
			s.Stats.RequireBytes("sim", 2*count*size)
		})
	}
}

func TestPerftest(t *testing.T) {
	const count = 200
	for _, c := range []struct {
		program string
		size    uint64
	}{
		{"ib_send_bw -s 65536", 65536}, {"ib_write_bw -s 65536", 65536}, {"ib_read_bw -s 65536", 65536},
		{"ib_send_lat -s 64", 64}, {"ib_write_lat -s 64", 64}, {"ib_read_lat -s 64", 64},
		{"ib_atomic_bw", 8}, {"ib_atomic_lat -A CMP_AND_SWAP", 8},
		{"ib_send_bw -s 4096 -c UD", 4096}, {"ib_send_lat -s 64 -e --use-srq", 64}, {"ib_write_bw -s 4096 -c UC -b -q 4", 8 * 4096},
	} {
		pairtest.OnEachRelease(t, c.program, func(s pairtest.Setting) {
			_, said := s.Twins(fmt.Sprintf("%s -F -n %d", c.program, count))
			require.Regexp(s.T, fmt.Sprintf(`(?m)^ \d+ +(%d|%d) `, count, 4*count), said)
			s.Stats.RequireBytes("sim", count*c.size)
		})
	}
}

// Even a few bytes for each message would bring on a collection, which starts at 4 MB.
func TestDataPathAllocatesNothing(t *testing.T) {
	for _, program := range []string{"ib_send_bw -r 512", "ib_read_bw"} {
		served, said := pairtest.New(t, "").Twins(program+" -F -s 8 -n 500000", "GODEBUG=gctrace=1")
		require.NotRegexp(t, `(?m)^gc \d+ @`, served+said, program)
	}
}

// ucxSettings leave UCX no transport but ours.
var ucxSettings = []string{"UCX_TLS=rc_verbs,ud_verbs", "UCX_NET_DEVICES=odl_tb5_0:1"}

func TestUCXPerftest(t *testing.T) {
	const count = 200
	for _, c := range []struct {
		test string
		size uint64
	}{{"tag_lat", 8}, {"tag_bw", 65536}, {"ucp_put_lat", 8}, {"ucp_put_bw", 65536}, {"ucp_get", 65536}, {"ucp_fadd", 8}} {
		run := func(t *testing.T, prefix string) {
			s := pairtest.New(t, prefix)
			client := fmt.Sprintf("ucx_perftest ADDR -p PORT -t %s -s %d -n %d -w 10", c.test, c.size, count)
			served, said := s.Pair(pairtest.FreePort(t, "127.0.0.1"), "ucx_perftest -p PORT", client, ucxSettings...)
			require.Contains(t, said, "Final:")
			require.NotContains(t, served+said, "UCX  ERROR")
			s.Stats.RequireBytes("sim", count*c.size)
		}
		t.Run(c.test+"/system", func(t *testing.T) { run(t, "") })
		t.Run(c.test+"/conda-forge", func(t *testing.T) { run(t, testrun.Conda(t, "mpich")) })
	}
}
