package fabric

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// HostID names a host. Its low half, from 1 to 0xbfff, is the host's LID. An id whose high half is
// 0 stands for whichever host has that LID.
type HostID uint32

// LID returns the low half.
func (h HostID) LID() uint16 { return uint16(h) }

// Address names an endpoint.
type Address struct {
	Host HostID
	Port uint16
	// Secret is what a peer must know to connect. It is 0 for a public endpoint.
	Secret uint64
}

// Limits of addresses. Ports below FirstFreePort are given only to those who ask for them.
const (
	AddressSize   = 16
	FirstFreePort = 256
	MaxPort       = 4095
	MaxChannel    = 4095
)

// Bytes returns the form that ParseAddress reads.
func (a Address) Bytes() [AddressSize]byte { return [AddressSize]byte{} }

func (a Address) String() string { return "" }

// ParseAddress reads the result of Address.Bytes.
func ParseAddress(b []byte) (Address, error) { return Address{}, ErrClosed }

// CheckSettings returns an error that names the first bad ODL_* variable.
func CheckSettings() error { return nil }

// Log returns the process's logger, which follows ODL_LOG.
func Log() *zap.Logger { return zap.NewNop() }

// LocalHost returns the id that this process's endpoints have.
func LocalHost() (HostID, error) { return 0, ErrClosed }

// Cable describes a /dev/odl_tb5_N that this process may use.
type Cable struct {
	Index                int
	Up                   bool
	Host, PeerHost       HostID
	LaneGbps, Lanes      int
	UUID, PeerUUID       [16]byte
	PeerVendor, PeerName string
}

// Cables lists the cables, within ODL_DEVICES.
func Cables() ([]Cable, error) { return nil, nil }

// Config describes an endpoint to open.
type Config struct {
	Handler Handler
	// Domain holds the memory that peers' addressed operations may reach. It may be nil.
	Domain *Domain
	// Port asks for a number, and fails with unix.EADDRINUSE if it is taken. 0 takes a free one.
	Port uint16
	// Public leaves the secret out of the address, so that host and port are enough to connect.
	// A public peer that is down is dialled again by the next operation for it.
	Public bool
	// Link, if not empty, replaces "auto" in ODL_LINK.
	Link string
}

// Endpoint is a port on this host with its connections.
type Endpoint struct{}

// Open opens an endpoint.
func Open(Config) (*Endpoint, error) { return nil, ErrClosed }

// Address returns what peers need to reach the endpoint.
func (e *Endpoint) Address() Address { return Address{} }

// Peer returns the one Peer for an address, which may be our own. It connects on first use. A host
// that no link reaches is an error that names it and wraps ErrUnreachable.
func (e *Endpoint) Peer(Address) (*Peer, error) { return nil, ErrClosed }

// Post starts an addressed operation. Unless it returns an error, which is a Status, exactly one
// Sent completion follows, perhaps before it returns. A dead peer is such a completion.
func (e *Endpoint) Post(*Op) error { return ErrClosed }

// Receive posts a receive. Messages from one peer match in the order sent.
func (e *Endpoint) Receive(*Receive) error { return ErrClosed }

// Cancel ends the unmatched receive that has this Cookie.Context with ErrCanceled.
func (e *Endpoint) Cancel(context uint64) bool { return false }

// Envelope describes a message that no receive has taken.
type Envelope struct {
	Peer              *Peer
	Flags             Flags
	Length, Tag, Data uint64
	// Claim is not 0 if the message was claimed.
	Claim uint64
}

// Peek makes progress, then finds the message that r would match. With claim, the message is set
// aside for ReceiveClaimed or Discard.
func (e *Endpoint) Peek(r *Receive, claim bool) (Envelope, bool) { return Envelope{}, false }

// ReceiveClaimed receives a claimed message.
func (e *Endpoint) ReceiveClaimed(claim uint64, r *Receive) error { return ErrClosed }

// Discard drops a claimed message, with no completion.
func (e *Endpoint) Discard(claim uint64) (Envelope, error) { return Envelope{}, ErrClosed }

// Progress moves frames once, without blocking, and reports whether anything completed. A caller
// that keeps finding nothing is made to yield its core.
func (e *Endpoint) Progress() bool { return false }

// Idle says that the caller is about to sleep, so that the progress thread takes over at once
// rather than after a few milliseconds without a call. The next Progress takes the work back.
func (e *Endpoint) Idle() {}

// Close delivers what was already sent, waiting up to ODL_TIMEOUT for peers that are alive, and
// drops the rest. No completion is reported, and no memory touched, after it returns.
func (e *Endpoint) Close() {}

// Shutdown drains every open endpoint and writes ODL_STATS. It is for the end of the process.
func Shutdown() {}

// Peer is another endpoint, as one endpoint sees it.
type Peer struct {
	// Label is the front's to use. It starts at 0, also for a peer that connected to us.
	Label atomic.Uint64
}

// Address returns the peer's address.
func (p *Peer) Address() Address { return Address{} }

// Access is a set of rights that peers have.
type Access uint8

// The rights. An atomic operation needs AllowAtomic alone.
const (
	AllowRead Access = 1 << iota
	AllowWrite
	AllowAtomic
)

// Domain is a set of regions. Any number of endpoints and channels may share it.
type Domain struct{}

// NewDomain returns an empty domain.
func NewDomain() *Domain { return nil }

// RegionConfig describes memory to register.
type RegionConfig struct {
	// Memory is addressed as if its segments lay end to end, the first byte at Base.
	Memory [][]byte
	Base   uint64
	Access Access
	// Key is the caller's choice, unless KeyBits asks for a random nonzero one of 32 or 64 bits.
	Key     uint64
	KeyBits int
	// Notify reports every addressed access by a peer, with Cookie.
	Notify bool
	Cookie Cookie
}

// Region is registered memory.
type Region struct{}

// Register makes memory reachable. Nothing is pinned.
func (d *Domain) Register(RegionConfig) (*Region, error) { return nil, ErrClosed }

// Lookup returns the region that has a key, or nil. It takes no lock.
func (d *Domain) Lookup(key uint64) *Region { return nil }

// Key returns the region's key.
func (r *Region) Key() uint64 { return 0 }

// Cookie returns the cookie that the region was registered with.
func (r *Region) Cookie() Cookie { return Cookie{} }

// Slice returns the memory at an address, if it lies within one segment.
func (r *Region) Slice(address, length uint64) ([]byte, bool) { return nil, false }

// Close ends all access: once it returns, the memory is not touched through this region again.
// It must not be called from a Handler.
func (r *Region) Close() {}

// Service is a kind of channel.
type Service uint8

const (
	// Reliable joins two channels, as a verbs RC queue pair. An operation completes once the peer
	// has carried it out, and an error at either end fails both.
	Reliable Service = iota
	// Unacknowledged is Reliable, except that what the peer refuses is dropped and counts as sent.
	Unacknowledged
	// Datagram sends to any Datagram channel. A message that finds no receive, or has the wrong
	// queue key, is dropped. Its sends to different peers may complete out of order.
	Datagram
)

// ChannelConfig describes a channel to open.
type ChannelConfig struct {
	Service Service
	// Handler gets the channel's completions, also for the receives that it takes from a shared queue.
	Handler Handler
	// Domain holds the memory that the peer may reach.
	Domain *Domain
	// Shared, if not nil, supplies the receives in place of the channel's own queue.
	Shared *ReceiveQueue
}

// Policy is what may change during a channel's life.
type Policy struct {
	// Access limits the peer, on top of each region's rights.
	Access Access
	// QueueKey is what a datagram must carry.
	QueueKey uint32
	// ReceiveWait is how long a send waits for the peer to post a receive before ErrNoReceive.
	// ReadyWait is how long it waits for the peer's channel before ErrNoChannel. Negative is for ever.
	ReceiveWait, ReadyWait time.Duration
}

// Channel is a queue pair. Its sends complete in the order posted, and so do its receives. The
// last byte of a Write is placed last. Its queues have no limit: the front enforces its own.
type Channel struct{}

// OpenChannel opens a channel. It takes receives at once, and messages after Connect.
func (e *Endpoint) OpenChannel(ChannelConfig) (*Channel, error) { return nil, ErrClosed }

// Number returns the channel's number on its endpoint, from 1 to MaxChannel.
func (c *Channel) Number() uint32 { return 0 }

// SetPolicy replaces the policy.
func (c *Channel) SetPolicy(Policy) {}

// Connect makes the channel ready, joined to a peer's channel. A Datagram channel passes nil and 0.
func (c *Channel) Connect(peer *Peer, remote uint32) error { return ErrClosed }

// Post starts an operation, as Endpoint.Post does. On a failed channel it completes as ErrFlushed.
func (c *Channel) Post(*Op) error { return ErrClosed }

// Receive adds to the channel's own receive queue. Only Buffer, Regions and Cookie count.
func (c *Channel) Receive(*Receive) error { return ErrClosed }

// Failed reports whether the channel has failed. A Handler may call it.
func (c *Channel) Failed() bool { return false }

// Fail ends every operation, and every receive in the channel's own queue, with ErrFlushed.
func (c *Channel) Fail() {}

// Reset drops every operation with no completion, and returns to the state after OpenChannel.
func (c *Channel) Reset() {}

// Close resets the channel and frees its number. Its memory is not touched afterwards.
func (c *Channel) Close() {}

// ReceiveQueue is a queue of receives that channels of one endpoint share.
type ReceiveQueue struct{}

// NewReceiveQueue returns an empty queue.
func (e *Endpoint) NewReceiveQueue() *ReceiveQueue { return nil }

// Receive adds to the queue, as Channel.Receive does.
func (q *ReceiveQueue) Receive(*Receive) error { return ErrClosed }

// Close drops the receives with no completion.
func (q *ReceiveQueue) Close() {}

// LinkStats counts a process's traffic on one link. Bytes include frame headers.
type LinkStats struct {
	TxBytes     uint64 `json:"tx_bytes"`
	RxBytes     uint64 `json:"rx_bytes"`
	TxFrames    uint64 `json:"tx_frames"`
	RxFrames    uint64 `json:"rx_frames"`
	Retransmits uint64 `json:"retransmits"`
	// Refused counts frames that were malformed or belonged to no connection.
	Refused uint64 `json:"refused"`
}

// Stats are a process's counters, as ODL_STATS stores them.
type Stats struct {
	PID   int                  `json:"pid"`
	Links map[string]LinkStats `json:"links"`
}

// LocalStats returns this process's counters.
func LocalStats() Stats { return Stats{} }

// Survey returns the counters of this user's running processes that have an endpoint open.
func Survey() ([]Stats, error) { return nil, nil }
