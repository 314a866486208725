// Package chart draws the line charts of odl client and of the benchmarks.
package chart

import (
	"cmp"
	"math"
	"slices"

	"github.com/docker/go-units"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
)

const maxTicks = 12

// Chart is named lines of figures against message size.
type Chart struct {
	Title, Unit string
	// Logarithmic needs figures above 0.
	Logarithmic bool

	names []string
	lines map[string]plotter.XYs
}

// Add puts a figure on a line. The legend has the lines in the order of their first figures.
func (c *Chart) Add(line string, size int, figure float64) {
	c.AddAt(line, math.Log2(float64(size)), figure)
}

// AddAt is Add for a caller that gives the plot another horizontal axis.
func (c *Chart) AddAt(line string, x, figure float64) {
	if c.lines == nil {
		c.lines = map[string]plotter.XYs{}
	}
	if c.lines[line] == nil {
		c.names = append(c.names, line)
	}
	c.lines[line] = append(c.lines[line], plotter.XY{X: x, Y: figure})
}

// Empty reports whether there is no figure.
func (c *Chart) Empty() bool { return c.names == nil }

// Plot lays out a chart that is not empty.
func (c *Chart) Plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, "message size", c.Unit
	p.Legend.Top, p.Legend.Left = true, true
	p.Add(plotter.NewGrid())
	var lines []any
	for _, name := range c.names {
		slices.SortStableFunc(c.lines[name], func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
		lines = append(lines, name, c.lines[name])
	}
	if err := plotutil.AddLinePoints(p, lines...); err != nil {
		return nil, err
	}
	p.X.Min, p.X.Max = math.Floor(p.X.Min)-0.5, math.Ceil(p.X.Max)+0.5
	p.X.Tick.Marker = plot.TickerFunc(sizeTicks)
	// The lines stay below the legend.
	headroom := 1.05 + 0.07*float64(len(c.names))
	if c.Logarithmic {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
		p.Y.Min = math.Pow(10, math.Floor(math.Log10(p.Y.Min)))
		p.Y.Max = p.Y.Min * math.Pow(max(p.Y.Max/p.Y.Min, 10), headroom)
	} else {
		p.Y.Min, p.Y.Max = 0, p.Y.Max*headroom
	}
	return p, nil
}

// sizeTicks labels an axis whose values are base-2 logarithms of sizes.
func sizeTicks(low, high float64) []plot.Tick {
	var ticks []plot.Tick
	for power := math.Ceil(low); power <= high; power += math.Ceil((high - low) / maxTicks) {
		ticks = append(ticks, plot.Tick{Value: power, Label: units.BytesSize(math.Exp2(power))})
	}
	return ticks
}
