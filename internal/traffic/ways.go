package traffic

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/docker/go-units"

	"odl/fabric"
)

// Ways splits a process's bytes in one direction by how they crossed the cable.
type Ways struct {
	// InFrames passed through the port's rings. The rest went from pinned memory to pinned memory.
	InFrames      uint64 `json:"in_frames"`
	Placed        uint64 `json:"placed"`
	DirectSend    uint64 `json:"direct_send"`
	DirectReceive uint64 `json:"direct_receive"`
}

func newWays(total, placed, directSend, directReceive uint64) *Ways {
	return &Ways{total - placed - directSend - directReceive, placed, directSend, directReceive}
}

// waysOf returns nil for a link that has only frames.
func waysOf(name string, l *fabric.LinkStats) (sent, received *Ways) {
	if name != "tb" {
		return nil, nil
	}
	return newWays(l.TxBytes, l.TxPlaced, l.TxDirectSend, l.TxDirectReceive), newWays(l.RxBytes, l.RxPlaced, l.RxDirectSend, l.RxDirectReceive)
}

func printWays(to io.Writer, sources []Source) error {
	if !slices.ContainsFunc(sources, func(s Source) bool { return s.TxWays != nil }) {
		return nil
	}
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nPROCESS\tBYTES\tIN FRAMES\tPLACED\tDIRECT SEND\tDIRECT RECEIVE")
	row := func(s *Source, direction string, w *Ways) {
		fmt.Fprintf(table, "%s\t%s", s.name(), direction)
		for _, bytes := range []uint64{w.InFrames, w.Placed, w.DirectSend, w.DirectReceive} {
			fmt.Fprintf(table, "\t%s", units.BytesSize(float64(bytes)))
		}
		fmt.Fprintln(table)
	}
	for _, s := range sources {
		if s.TxWays != nil {
			row(&s, "sent", s.TxWays)
			row(&s, "received", s.RxWays)
		}
	}
	return table.Flush()
}
