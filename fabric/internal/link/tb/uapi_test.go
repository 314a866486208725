package tb

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"odl/fabric/internal/link"
	"odl/fabric/internal/ring"
	"odl/fabric/internal/wire"
	"odl/internal/testrun"
)

// TestMirrorsMatchTheHeader has the C compiler hold each size, offset and constant to the header's.
func TestMirrorsMatchTheHeader(t *testing.T) {
	c := testrun.NewMirror(t, "module/uapi/odl_tb5.h")
	equal := c.Equal
	c.Struct("odl_tb5_info", reflect.TypeFor[Info](),
		"abi_version state host peer_host rails lane_gbps lanes reserved uuid peer_uuid peer_vendor peer_name")
	c.Struct("odl_tb5_bind", reflect.TypeFor[bind](), "abi_version port rail tx_slots rx_slots tx_offset rx_offset map_size")
	c.Struct("odl_tb5_bind_host", reflect.TypeFor[bindHost](), "bind sibling")
	c.Struct("odl_tb5_control", reflect.TypeFor[control](), "tx rx up short_queue generation served")
	c.Struct("odl_tb5_ring", reflect.TypeFor[ring.Control](), "consumed pad0 wake pad1")
	c.Struct("odl_tb5_poll", reflect.TypeFor[pollRequest](), "flags count fds")
	c.Struct("odl_tb5_grant", reflect.TypeFor[grantRequest](), "address length rights dmabuf peer_host peer_port handle")
	c.Struct("odl_tb5_revoke", reflect.TypeFor[revokeRequest](), "handle flags lapsed sent landed")

	for name, value := range map[string]any{
		"ABI_VERSION": abiVersion, "STATE_UP": stateUp, "POLL_SPINNING": pollSpinning, "POLL_MAX": pollMax,
		"INFO": ioctlInfo, "BIND": ioctlBind, "KICK": ioctlKick, "POLL": ioctlPoll, "SET_SLEEPER": ioctlSetSleeper,
		"WAKE_NEVER": ring.WakeNever, "WAKE_URGENT": ring.WakeUrgent, "WAKE_ALWAYS": ring.WakeAlways, "WAKE_SLEEPER": ring.WakeSleeper,
		"FRAME_SIZE": ring.SlotSize, "KIND_PORT_GONE": wire.KindPortGone,
		"BIND_HOST": ioctlBindHost, "PATH_SHIFT": pathShift, "PATHS": link.MaxRails,
		"GRANT": ioctlGrant, "REVOKE": ioctlRevoke, "GRANT_READ": link.Source, "GRANT_WRITE": link.Sink,
		"REVOKE_KEEP": link.Keep, "REVOKE_SETTLED": link.Settled, "REVOKE_HOLD": link.Hold,
		"WAY_PLACED": wire.Placed, "WAY_DIRECT_SEND": wire.DirectSend, "WAY_DIRECT_RECEIVE": wire.DirectReceive,
		"KIND_FETCH": wire.KindFetch, "KIND_REPORT": wire.KindReport, "FETCH_SLOTS": wire.FetchSlots, "FETCH_MAX": wire.MaxFetch,
		"FETCH_REFUSED": wire.FetchRefused, "FETCH_NO_WAY": wire.FetchNoWay,
	} {
		equal("ODL_TB5_"+name, value)
	}

	// A frame's start is written byte by byte, so its fields are found by their values.
	equal("sizeof(struct odl_tb5_frame)", wire.LinkSize)
	frame := make([]byte, ring.SlotSize)
	header := wire.Header{Kind: wire.KindRequest, Length: 0x0102, To: wire.NewPortAddr(0x0304, 0x0506), From: wire.NewPortAddr(0x0708, 0x090a)}
	header.Put(frame)
	equal("ODL_TB5_FRAME_VERSION", frame[0])
	producer := ring.NewProducer(new(ring.Control), frame)
	frame[0] = 0
	producer.Publish()
	for member, bytes := range map[string]string{
		"kind": string(byte(wire.KindRequest)), "length": "\x02\x01", "dst_host": "\x04\x03", "dst_port": "\x06\x05",
		"src_host": "\x08\x07", "src_port": "\x0a\x09", "stamp": "\x01\x00\x00\x00",
	} {
		equal(fmt.Sprintf("offsetof(struct odl_tb5_frame, %s)", member), strings.Index(string(frame), bytes))
	}

	equal("sizeof(struct odl_tb5_fetch)", wire.FetchSize)
	(&wire.FetchBody{Sink: 2, Source: 3, Number: 4, SinkOffset: 5, SourceOffset: 6, Length: 7, Position: 8, Way: 9, Status: 10, IsMarked: true}).Put(frame)
	for value, member := range strings.Fields("marked sink source number sink_offset source_offset length position way status") {
		equal(fmt.Sprintf("offsetof(struct odl_tb5_fetch, %s)", member), strings.IndexByte(string(frame), byte(value+1)))
	}

	c.Check()
}
