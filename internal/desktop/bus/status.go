package bus

import (
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// OdinLink's states of a device. Its "connected", between Handshake and Ready, does not occur.
const (
	Disconnected = "disconnected"
	Handshake    = "handshake"
	Ready        = "ready"
	Broken       = "error"
)

// Status is the answer of GetStatus.
type Status struct {
	Cables []Cable `json:"cables"`
	// Farther names the hosts of the cluster that no cable of ours ends at.
	Farther []string `json:"farther"`
	// Problem says why the cables cannot be read, or other hosts cannot reach the daemon.
	Problem string `json:"problem,omitempty"`

	Key       string     `json:"key"`
	Paired    []Pairing  `json:"paired"`
	Folder    string     `json:"folder"`
	Enabled   bool       `json:"enabled"`
	Transfers []Transfer `json:"transfers"`
	// Moved counts the bytes of files sent and received since the daemon started.
	Moved uint64 `json:"moved"`
	// LastMoved is when a file last arrived here, or was pushed from here.
	LastMoved time.Time `json:"last_moved,omitzero"`
	// Failure is the error of the last transfer that has ended, if it failed.
	Failure string `json:"failure,omitempty"`
}

// Cable is one device.
type Cable struct {
	Index int    `json:"index"`
	State string `json:"state"`
	Peer  string `json:"peer"`
	// Link is the label of the cable's figures, such as tb or sim.
	Link   string `json:"link"`
	Gbps   int    `json:"gbps"`
	Slow   bool   `json:"slow"`
	Reason string `json:"reason,omitempty"`
}

func (c Cable) String() string {
	notes := []string{c.State}
	if c.State != Ready && c.Reason != "" {
		notes = append(notes, c.Reason)
	}
	if c.State == Ready && c.Gbps > 0 {
		notes = append(notes, fmt.Sprintf("%d Gb/s", c.Gbps))
	}
	if c.Slow {
		notes = append(notes, "slower than usual")
	}
	if c.Link != "tb" {
		notes = append(notes, c.Link)
	}
	return c.Peer + ": " + strings.Join(notes, ", ")
}

// Pairing is a host that the user has allowed in.
type Pairing struct {
	Host string `json:"host"`
	Key  string `json:"key"`
}

// Transfer is a fetch or a push that has not ended.
type Transfer struct {
	Host    string `json:"host"`
	Path    string `json:"path"`
	Push    bool   `json:"push"`
	Pending int64  `json:"pending"`
	// Waiting is the interruption that it is waiting out.
	Waiting string `json:"waiting,omitempty"`
}

func (t Transfer) String() string {
	format := "fetching %q from %s"
	if t.Push {
		format = "pushing %q to %s"
	}
	text := fmt.Sprintf(format+", %d left", t.Path, t.Host, t.Pending)
	if t.Waiting != "" {
		text += ", waiting"
	}
	return text
}

// File is an item in the answer of ListFiles.
type File struct {
	Path string `json:"path"`
	// Location is local, remote or both. For both, the other fields are the local file's.
	Location string `json:"location"`
	IsDir    bool   `json:"is_dir"`
	Size     int64  `json:"size"`
	Modified int64  `json:"mtime"`
}

// TestResult is the answer of GetTestResult, without its figures.
type TestResult struct {
	Type    string `json:"test_type"`
	Device  int32  `json:"device_index"`
	Success bool   `json:"success"`
	// Output is what `odl client` would print, and Summary a line for each figure or for the error.
	Output  string `json:"output"`
	Summary string `json:"summary"`
}

// Size writes a number of bytes for people.
func Size[T int64 | uint64](bytes T) string { return units.BytesSize(float64(bytes)) }
