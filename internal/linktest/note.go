package linktest

import (
	"errors"
	"time"

	"odl/fabric"
)

// version changes whenever the two ends would disagree about a note or the payload.
const version = 1

// ErrCorrupt is wrapped by the error of a trial in which a message arrived changed.
var ErrCorrupt = errors.New("data arrived corrupted")

// note is all that the two ends say to each other besides payload.
//
// On the public endpoint the client sends Version, with a Trial and its Addresses unless it only
// wants to know that the server is there. The server answers with its own Addresses, or Busy.
//
// On a flow's endpoint a batch of messages goes: an empty note each way, the messages, the
// sender's Tally, and the receiver's.
type note struct {
	Version   int              `json:",omitempty"`
	Trial     *Trial           `json:",omitempty"`
	Addresses []fabric.Address `json:",omitempty"`
	Busy      bool             `json:",omitempty"`
	Tally     tally            `json:",omitzero"`
	Failure   string           `json:",omitempty"`
	Corrupt   bool             `json:",omitempty"`
}

func failure(err error) note {
	return note{Failure: err.Error(), Corrupt: errors.Is(err, ErrCorrupt)}
}

// tally is what one batch of one flow came to.
type tally struct {
	Messages  uint64
	Bytes     uint64
	Elapsed   time.Duration
	RoundTrip *RoundTrip
}
