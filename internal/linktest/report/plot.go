package report

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"odl/internal/chart"
	"odl/internal/linktest"
)

const (
	panelWidth  = 22 * vg.Centimeter
	panelHeight = 11 * vg.Centimeter
)

// PlotFormat returns the image format that a file's name asks for.
func PlotFormat(name string) (string, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(name), "."))
	if !slices.Contains([]string{"png", "svg", "pdf"}, format) {
		return "", fmt.Errorf("the plot's name must end in .png, .svg or .pdf, unlike %q", name)
	}
	return format, nil
}

var percentiles = []string{"min", "median", "p90", "p99", "p99.9", "max"}

// Plot draws throughput and round-trip time against message size. Round trips of one size alone
// are drawn by percentile. There must be a result.
func Plot(to io.Writer, format string, results []linktest.Result) error {
	speed := &chart.Chart{Title: "Throughput at the receiver", Unit: "Gb/s"}
	delay := &chart.Chart{Title: "Round-trip time", Unit: "microseconds", Logarithmic: true}
	pinged := map[int]bool{}
	for _, r := range results {
		if r.RoundTrip != nil {
			pinged[r.Size] = true
		}
	}
	byPercentile := len(pinged) == 1
	for _, r := range results {
		switch trip := r.RoundTrip; {
		case trip == nil:
			speed.Add(fmt.Sprintf("%s %s (%s)", r.Test, r.Direction, r.Link), r.Size, r.Gbps)
		case byPercentile:
			for i, micros := range []float64{trip.Min, trip.P50, trip.P90, trip.P99, trip.P999, trip.Max} {
				delay.AddAt(fmt.Sprintf("%s %s (%s)", r.Test, linktest.FormatSize(r.Size), r.Link), float64(i), micros)
			}
		default:
			delay.Add(fmt.Sprintf("%s median (%s)", r.Test, r.Link), r.Size, trip.P50)
			delay.Add(fmt.Sprintf("%s p99 (%s)", r.Test, r.Link), r.Size, trip.P99)
		}
	}
	panels := slices.DeleteFunc([]*chart.Chart{speed, delay}, (*chart.Chart).Empty)
	canvas, err := draw.NewFormattedCanvas(panelWidth, vg.Length(len(panels))*panelHeight, format)
	if err != nil {
		return err
	}
	const margin = 4 * vg.Millimeter
	tiles := draw.Tiles{Rows: len(panels), Cols: 1, PadTop: margin, PadBottom: margin, PadLeft: margin, PadRight: margin, PadY: margin}
	for row, panel := range panels {
		p, err := panel.Plot()
		if err != nil {
			return err
		}
		if panel == delay && byPercentile {
			p.X.Label.Text = "percentile"
			p.NominalX(percentiles...)
		}
		p.Draw(tiles.At(draw.New(canvas), 0, row))
	}
	_, err = canvas.WriteTo(to)
	return err
}
