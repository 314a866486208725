package bridge

// The server over pipes. python/tests has it over odl and TCP.

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func encode(o operation, key string) []byte { return appendString([]byte{byte(o)}, key) }

func encodePut(key, metadata string, length uint64) []byte {
	return binary.BigEndian.AppendUint64(appendString(encode(put, key), metadata), length)
}

// script is a client that sends fixed bytes, and keeps the replies.
type script struct {
	net.Conn
	requests io.Reader
	replies  bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)     { return s.requests.Read(p) }
func (s *script) Write(p []byte) (int, error)    { return s.replies.Write(p) }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

func play(server *Server, requests ...[]byte) (replies string, err error) {
	s := &script{requests: bytes.NewReader(slices.Concat(requests...))}
	err = newSession(server, s).run()
	return s.replies.String(), err
}

// requireBalanced holds when no request is in progress.
func requireBalanced(t *testing.T, s *store) {
	var used, dataBytes int64
	for _, v := range s.values {
		require.Equal(t, 1, v.users)
		used, dataBytes = used+v.cost, dataBytes+int64(len(v.data))
	}
	require.Equal(t, []int64{used, dataBytes}, []int64{s.used, s.dataBytes})
	require.LessOrEqual(t, used, s.limit)
}

func TestTheBytesOfEachOperation(t *testing.T) {
	server := NewServer(1 << 20)
	for _, step := range []struct{ request, reply string }{
		{"\x01\x00\x00\x00\x01k\x00\x00\x00\x02{}\x00\x00\x00\x00\x00\x00\x00\x03abc", "\x00"},
		{"\x02\x00\x00\x00\x01k", "\x00\x00\x00\x00\x02{}\x00\x00\x00\x00\x00\x00\x00\x03abc"},
		{"\x04\x00\x00\x00\x00", "\x00\x00\x00\x00\x01\x00\x00\x00\x01k"},
		{"\x05\x00\x00\x00\x00", "\x00\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x01"},
		{"\x03\x00\x00\x00\x01k", "\x00"},
		{"\x03\x00\x00\x00\x01k", "\x01"},
		{"\x02\x00\x00\x00\x01k", "\x01"},
	} {
		reply, err := play(server, []byte(step.request))
		require.NoError(t, err)
		require.Equal(t, step.reply, reply)
	}
	require.Zero(t, server.store.used)
}

func TestABadRequestIsNamedAndEndsItsConnection(t *testing.T) {
	for want, bad := range map[string]struct {
		request []byte
		reply   string
	}{
		"unknown operation 71":         {[]byte("GET / HTTP/1.1\r\n"), "\x02"},
		"the key has 257 bytes":        {encode(get, strings.Repeat("k", 257)), "\x04"},
		"the key is not UTF-8":         {encode(get, "\xff"), "\x04"},
		"the metadata has 4294967295":  {append(encode(put, "k"), 0xff, 0xff, 0xff, 0xff), "\x04"},
		"no value has 184467440737095": {encodePut("k", "", math.MaxUint64), "\x04"},
		`put "k": unexpected EOF`:      {encodePut("k", "", 100), ""},
		`put "huge": EOF`:              {encodePut("huge", "", math.MaxInt64), ""},
	} {
		server := NewServer(1 << 20)
		reply, err := play(server, bad.request, encode(stat, ""))
		require.ErrorContains(t, err, want)
		require.Equal(t, bad.reply, reply, want)
		require.Zero(t, server.store.used, want)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestAValueThatDoesNotFitIsNeverHeld(t *testing.T) {
	const size = 1 << 30
	server := NewServer(size) // which leaves nothing for the key
	s := &script{requests: io.MultiReader(
		bytes.NewReader(slices.Concat(encodePut("k", "", 1), []byte("a"), encodePut("k", "", size))),
		io.LimitReader(zeros{}, size), bytes.NewReader(encode(get, "k")))}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, newSession(server, s).run())
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
	require.Equal(t, "\x00\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01a", s.replies.String())
}

// connect returns a client's end of a pipe, and what ends its session.
func connect(t *testing.T, server *Server) (net.Conn, <-chan error) {
	client, theirs := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	ended := make(chan error, 1)
	go func() { ended <- newSession(server, theirs).run() }()
	return client, ended
}

func TestAValueCountsWhileItArrivesAndWhileItIsSent(t *testing.T) {
	const size = 600 << 10
	server, data := NewServer(1<<20), bytes.Repeat([]byte("odl"), size/3)
	putOther := func() string {
		reply, err := play(server, encodePut("other", "", size), data)
		require.NoError(t, err)
		return reply
	}
	client, ended := connect(t, server)
	exchange := func(request []byte, replyLength int) []byte {
		if len(request) > 0 {
			_, err := client.Write(request)
			require.NoError(t, err)
		}
		reply := make([]byte, replyLength)
		_, err := io.ReadFull(client, reply)
		require.NoError(t, err)
		return reply
	}
	exchange(encodePut("k", "", size), 0)
	exchange(data[:1], 0)
	require.Equal(t, "\x03", putOther())
	require.Equal(t, []byte{0}, exchange(data[1:], 1))

	exchange(encode(get, "k"), 1+4+8)
	reply, _ := play(server, encode(remove, "k"))
	require.Equal(t, "\x00", reply)
	require.Equal(t, "\x03", putOther())
	require.True(t, bytes.Equal(data, exchange(nil, size)))
	require.NoError(t, client.Close())
	require.NoError(t, <-ended)
	require.Equal(t, "\x00", putOther())
	requireBalanced(t, &server.store)
}

func TestAClientThatStallsInARequestGivesItsMemoryBack(t *testing.T) {
	server := NewServer(1 << 20)
	server.stallTime = 20 * time.Millisecond
	for _, request := range [][]byte{encodePut("k", "", 1000), encode(get, "k")} {
		client, ended := connect(t, server)
		time.Sleep(3 * server.stallTime) // which it may between requests
		_, err := client.Write(request)
		require.NoError(t, err)
		require.ErrorIs(t, <-ended, os.ErrDeadlineExceeded)
		require.Zero(t, server.store.used)
	}
}

// expect is the protocol once more, over a map. It gives the replies to the requests that are whole and
// sound. Whether a value fits is the one thing that it takes from the server's replies.
func expect(requests, replies []byte) (want []byte) {
	take := func(n uint64) (field []byte, ok bool) {
		if n > uint64(len(requests)) {
			return nil, false
		}
		field, requests = requests[:n], requests[n:]
		return field, true
	}
	counted := func(size, longest uint64) ([]byte, bool) {
		count, ok := take(size)
		length := binary.BigEndian.Uint64(append(make([]byte, 8-len(count)), count...))
		if !ok || length > longest {
			return nil, false
		}
		return take(length)
	}
	type stored struct{ metadata, data []byte }
	values := map[string]stored{}
	for {
		code, ok := take(1)
		if !ok || code[0] < 1 || code[0] > 5 {
			return want
		}
		key, ok := counted(4, 256)
		if !ok || !bytes.Equal(key, bytes.ToValidUTF8(key, nil)) {
			return want
		}
		v, found := values[string(key)]
		switch o := operation(code[0]); {
		case o == put:
			if v.metadata, ok = counted(4, 64<<10); ok {
				v.data, ok = counted(8, math.MaxInt64)
			}
			if !ok {
				return want
			}
			if len(replies) > len(want) && replies[len(want)] == 3 {
				want = append(want, 3)
			} else {
				want, values[string(key)] = append(want, 0), v
			}
		case o == list:
			var keys []string
			for key := range values {
				keys = append(keys, key)
			}
			slices.Sort(keys)
			want = binary.BigEndian.AppendUint32(append(want, 0), uint32(len(keys)))
			for _, key := range keys {
				want = appendString(want, key)
			}
		case o == stat:
			var total uint64
			for _, v := range values {
				total += uint64(len(v.data))
			}
			want = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(append(want, 0), total), uint32(len(values)))
		case !found:
			want = append(want, 1)
		case o == remove:
			delete(values, string(key))
			want = append(want, 0)
		default:
			want = append(binary.BigEndian.AppendUint64(appendString(append(want, 0), v.metadata), uint64(len(v.data))), v.data...)
		}
	}
}

func FuzzSession(f *testing.F) {
	f.Add(slices.Concat(encodePut("a", "{}", 3), []byte("abc"), encode(get, "a"), encode(list, ""), encode(stat, ""), encode(remove, "a")), uint32(1000))
	f.Add(slices.Concat(encodePut("a", "", 1), []byte("1"), encodePut("a", "", 1), []byte("2"), encode(get, "a")), uint32(400))
	f.Add(encodePut("a", "", 1<<20), uint32(1<<21))
	f.Add(encodePut("a", "", 1<<63), uint32(0))
	f.Fuzz(func(t *testing.T, requests []byte, limit uint32) {
		server := NewServer(int64(limit))
		replies, err := play(server, requests)
		refusal, ok := strings.CutPrefix(replies, string(expect(requests, []byte(replies))))
		require.True(t, ok, "the replies are %q", replies)
		require.Contains(t, []string{"", "\x02", "\x04"}, refusal)
		require.True(t, refusal == "" || err != nil)
		requireBalanced(t, &server.store)
		for _, key := range server.store.keys() {
			server.store.set(key, nil)
		}
		require.Zero(t, server.store.used)
	})
}
