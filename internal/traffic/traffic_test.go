package traffic

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/fabric"
)

func host(counters string) fstest.MapFS {
	root := fstest.MapFS{}
	for _, setting := range strings.Fields(`state=up reason=none loopback=0 host=1 peer_host=2 uuid=a peer_uuid=b
		peer_name=right peer_vendor=Linux version=1 peer_version=1 lane_gbps=20 lanes=2 rails=1 ports=3 ` + counters) {
		name, value, _ := strings.Cut(setting, "=")
		root["sys/class/odl_tb5/odl_tb5_0/"+name] = &fstest.MapFile{Data: []byte(value + "\n")}
	}
	return root
}

func TestRates(t *testing.T) {
	earlier, err := Take(host("statistics/tx_bytes=1000000000 statistics/rx_bytes=9000000000 statistics/rx_lost=1"))
	require.NoError(t, err)
	later, err := Take(host("statistics/tx_bytes=3000000000 statistics/rx_bytes=500000000 statistics/rx_lost=3 statistics/rx_dropped=4"))
	require.NoError(t, err)
	later.Time = earlier.Time.Add(2 * time.Second)
	later.Since(earlier)
	assert.Equal(t, &Rates{TxGbps: 8, RxGbps: 2, Drops: 3}, later.Sources[0].Rates, "rx_bytes was reset")
}

func TestDeviceMetrics(t *testing.T) {
	response := httptest.NewRecorder()
	Handler(host("statistics/rx_crc_errors=7")).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	assert.Contains(t, response.Body.String(), `odl_device_rx_crc_errors_total{device="odl_tb5_0",link="tb"} 7`)
	assert.Contains(t, response.Body.String(), `odl_device_speed_bits_per_second{device="odl_tb5_0",link="tb"} 4e+10`)
}

func TestPeersHaveANameAndAPath(t *testing.T) {
	peer := func(name string, hops int, via ...string) Peer {
		return Peer{PID: 7, Command: "job", PeerStats: fabric.PeerStats{Host: fabric.HostID(name[0]), Name: name, Hops: hops, Via: via}}
	}
	earlier := Sample{Peers: []Peer{peer("c", 2, "b")}}
	later := Sample{
		Time: earlier.Time.Add(time.Second), Sources: []Source{{PID: 7}},
		Peers: []Peer{peer("b", 1, "b", "b"), peer("c", 2, "b", "b", "d"), peer("e", 0)},
	}
	earlier.Peers[0].Retransmits, later.Peers[1].Retransmits, later.Peers[1].Marks = 2, 5, 9
	later.Since(earlier)
	var text strings.Builder
	require.NoError(t, later.Print(&text))
	assert.Regexp(t, `job\[7\] +b +direct \(2 rails\) `, text.String())
	assert.Regexp(t, `job\[7\] +c +2 hops via b, d \(3 rails\) +0B +0B +5 +9 +0.00 +0.00 +3\n`, text.String())
	assert.Regexp(t, `job\[7\] +e +no path `, text.String())
}

func TestWaysAreShownForACable(t *testing.T) {
	counters := fabric.LinkStats{TxBytes: 15 << 10, TxPlaced: 1 << 10, TxDirectSend: 2 << 10, TxDirectReceive: 4 << 10, RxBytes: 3, RxDirectSend: 2}
	sample := Sample{Sources: []Source{{PID: 7, Command: "job"}, {PID: 8, Command: "local"}}}
	sample.Sources[0].TxWays, sample.Sources[0].RxWays = waysOf("tb", &counters)
	sample.Sources[1].TxWays, sample.Sources[1].RxWays = waysOf("shm", &counters)
	var text strings.Builder
	require.NoError(t, sample.Print(&text))
	assert.Regexp(t, `job\[7\] +sent +8KiB +1KiB +2KiB +4KiB\njob\[7\] +received +1B +0B +2B +0B\n$`, text.String())
}

func TestListenAddress(t *testing.T) {
	for text, want := range map[string]string{
		"9477": "127.0.0.1:9477", " :9477": "127.0.0.1:9477", "0.0.0.0:1": "0.0.0.0:1", "[::1]:2": "[::1]:2",
		"": "", "localhost": "", "70000": "",
	} {
		got, err := ListenAddress(text)
		assert.Equal(t, want, got)
		assert.Equal(t, want == "", err != nil, text)
	}
}
