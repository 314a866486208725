package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"odl/internal/linktest"
)

const (
	panelWidth  = 22 * vg.Centimeter
	panelHeight = 11 * vg.Centimeter
	maxTicks    = 12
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

// panel is one chart of a figure, against the logarithm of message size or against percentiles.
type panel struct {
	title, unit               string
	logarithmic, byPercentile bool
	names                     []string
	lines                     map[string]plotter.XYs
}

func (p *panel) add(name string, x, y float64) {
	if p.lines[name] == nil {
		p.names = append(p.names, name)
	}
	p.lines[name] = append(p.lines[name], plotter.XY{X: x, Y: y})
}

// Plot draws throughput and round-trip time against message size. Round trips of one size alone
// are drawn by percentile. There must be a result.
func Plot(to io.Writer, format string, results []linktest.Result) error {
	speed := &panel{title: "Throughput at the receiver", unit: "Gb/s", lines: map[string]plotter.XYs{}}
	delay := &panel{title: "Round-trip time", unit: "microseconds", logarithmic: true, lines: map[string]plotter.XYs{}}
	pinged := map[int]bool{}
	for _, r := range results {
		if r.RoundTrip != nil {
			pinged[r.Size] = true
		}
	}
	delay.byPercentile = len(pinged) == 1
	for _, r := range results {
		x, trip := math.Log2(float64(r.Size)), r.RoundTrip
		switch {
		case trip == nil:
			speed.add(fmt.Sprintf("%s %s (%s)", r.Test, r.Direction, r.Link), x, r.Gbps)
		case delay.byPercentile:
			for i, micros := range []float64{trip.Min, trip.P50, trip.P90, trip.P99, trip.P999, trip.Max} {
				delay.add(fmt.Sprintf("%s %s (%s)", r.Test, linktest.FormatSize(r.Size), r.Link), float64(i), micros)
			}
		default:
			delay.add(fmt.Sprintf("%s median (%s)", r.Test, r.Link), x, trip.P50)
			delay.add(fmt.Sprintf("%s p99 (%s)", r.Test, r.Link), x, trip.P99)
		}
	}
	panels := slices.DeleteFunc([]*panel{speed, delay}, func(p *panel) bool { return p.names == nil })
	canvas, err := draw.NewFormattedCanvas(panelWidth, vg.Length(len(panels))*panelHeight, format)
	if err != nil {
		return err
	}
	const margin = 4 * vg.Millimeter
	tiles := draw.Tiles{Rows: len(panels), Cols: 1, PadTop: margin, PadBottom: margin, PadLeft: margin, PadRight: margin, PadY: margin}
	for row, p := range panels {
		chart, err := p.chart()
		if err != nil {
			return err
		}
		chart.Draw(tiles.At(draw.New(canvas), 0, row))
	}
	_, err = canvas.WriteTo(to)
	return err
}

func (p *panel) chart() (*plot.Plot, error) {
	chart := plot.New()
	chart.Title.Text, chart.X.Label.Text, chart.Y.Label.Text = p.title, "message size", p.unit
	chart.Legend.Top, chart.Legend.Left = true, true
	chart.Add(plotter.NewGrid())
	var lines []any
	for _, name := range p.names {
		slices.SortStableFunc(p.lines[name], func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
		lines = append(lines, name, p.lines[name])
	}
	if err := plotutil.AddLinePoints(chart, lines...); err != nil {
		return nil, err
	}
	chart.X.Min, chart.X.Max = math.Floor(chart.X.Min)-0.5, math.Ceil(chart.X.Max)+0.5
	chart.X.Tick.Marker = plot.TickerFunc(sizeTicks)
	if p.byPercentile {
		chart.X.Label.Text = "percentile"
		chart.NominalX(percentiles...)
	}
	// The lines stay below the legend.
	headroom := 1.05 + 0.07*float64(len(p.names))
	if p.logarithmic {
		chart.Y.Scale, chart.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
		chart.Y.Min = math.Pow(10, math.Floor(math.Log10(chart.Y.Min)))
		chart.Y.Max = chart.Y.Min * math.Pow(max(chart.Y.Max/chart.Y.Min, 10), headroom)
	} else {
		chart.Y.Min, chart.Y.Max = 0, chart.Y.Max*headroom
	}
	return chart, nil
}

// sizeTicks labels an axis whose values are base-2 logarithms of sizes.
func sizeTicks(low, high float64) []plot.Tick {
	var ticks []plot.Tick
	for power := math.Ceil(low); power <= high; power += math.Ceil((high - low) / maxTicks) {
		ticks = append(ticks, plot.Tick{Value: power, Label: linktest.FormatSize(1 << int(power))})
	}
	return ticks
}
