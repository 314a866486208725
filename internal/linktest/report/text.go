// Package report writes the results of link tests as tables, CSV and plots.
package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"odl/internal/linktest"
)

// Table writes for people. A heading comes before the first row of each test.
type Table struct {
	To   io.Writer
	test linktest.Test
}

// Write writes one result.
func (t *Table) Write(r linktest.Result) error {
	var heading, row strings.Builder
	cell := func(width int, name string, value any) {
		fmt.Fprintf(&heading, " %*s", width, name)
		if _, fractional := value.(float64); fractional {
			value = fmt.Sprintf("%.2f", value)
		}
		fmt.Fprintf(&row, " %*v", width, value)
	}
	cell(-12, "link", r.Link)
	cell(8, "size", linktest.FormatSize(r.Size))
	title := fmt.Sprintf("%s: counted and checked at the receiver", r.Test)
	if trip := r.RoundTrip; trip != nil {
		title = fmt.Sprintf("%s: round trips, in microseconds", r.Test)
		cell(8, "min", trip.Min)
		cell(8, "median", trip.P50)
		cell(8, "p90", trip.P90)
		cell(8, "p99", trip.P99)
		cell(8, "p99.9", trip.P999)
		cell(9, "max", trip.Max)
		switch r.Test {
		case linktest.Jitter:
			cell(8, "stddev", trip.StdDev)
			cell(8, "jitter", trip.Jitter)
		case linktest.LatencyLoad:
			cell(9, "load Gb/s", r.LoadGbps)
		}
	} else {
		cell(12, "direction", r.Direction)
		cell(8, "Gb/s", r.Gbps)
		cell(9, "MB/s", r.Gbps*1000/8)
		cell(11, "messages", r.Messages)
		if r.Test == linktest.MIMO {
			cell(7, "streams", r.Streams)
			cell(8, "fairness", r.Fairness)
		}
	}
	cell(7, "resent", r.Retransmits)
	text := row.String() + "\n"
	if r.Test != t.test {
		t.test = r.Test
		text = fmt.Sprintf("\n%s\n%s\n%s", title, heading.String(), text)
	}
	_, err := io.WriteString(t.To, text)
	return err
}

// CSV writes one row a result, under one heading. A column that a test lacks is empty.
type CSV struct {
	To      io.Writer
	started bool
}

// Write writes one result.
func (c *CSV) Write(r linktest.Result) error {
	var heading, row []string
	cell := func(name string, value any) {
		heading, row = append(heading, name), append(row, fmt.Sprint(value))
	}
	figure := func(name string, value float64, present bool) {
		if present {
			cell(name, strconv.FormatFloat(value, 'f', 6, 64))
		} else {
			cell(name, "")
		}
	}
	cell("test", r.Test)
	cell("link", r.Link)
	cell("size", r.Size)
	cell("direction", r.Direction)
	cell("streams", r.Streams)
	cell("messages", r.Messages)
	cell("bytes", r.Bytes)
	figure("seconds", r.Seconds, true)
	cell("retransmits", r.Retransmits)
	var trip linktest.RoundTrip
	timed := r.RoundTrip != nil
	if timed {
		trip = *r.RoundTrip
	}
	figure("gbps", r.Gbps, !timed)
	figure("fairness", r.Fairness, r.Test == linktest.MIMO)
	figure("rtt_min_us", trip.Min, timed)
	figure("rtt_p50_us", trip.P50, timed)
	figure("rtt_p90_us", trip.P90, timed)
	figure("rtt_p99_us", trip.P99, timed)
	figure("rtt_p99_9_us", trip.P999, timed)
	figure("rtt_max_us", trip.Max, timed)
	figure("rtt_mean_us", trip.Mean, timed)
	figure("rtt_stddev_us", trip.StdDev, timed)
	figure("jitter_us", trip.Jitter, timed)
	figure("load_gbps", r.LoadGbps, r.Test == linktest.LatencyLoad)
	rows := [][]string{heading, row}
	if c.started {
		rows = rows[1:]
	}
	c.started = true
	return csv.NewWriter(c.To).WriteAll(rows)
}
