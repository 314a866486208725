package main

import (
	"errors"
	"fmt"
	"image/color"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// plotRatios draws a bar for each comparison with another transport, to the right where odl wins.
func (rep *report) plotRatios(path string) error {
	var labels []string
	var doublings plotter.Values
	for _, r := range slices.Backward(rep.Rows) {
		if r.curve || strings.HasPrefix(r.Peers[0].Setup, "odl") || len(r.Peers[0].Figures) == 0 {
			continue
		}
		advantage := r.Ratio
		if !r.IsRate {
			advantage = 1 / r.Ratio
		}
		labels = append(labels, fmt.Sprintf("   %s %s: %s / %s, %.2fx", r.Test, sizeName(r.Size), r.Subject.Setup, r.Peers[0].Setup, advantage))
		doublings = append(doublings, math.Log2(advantage))
	}
	if len(labels) == 0 {
		return nil
	}
	bars, err := plotter.NewBarChart(doublings, vg.Points(9))
	if err != nil {
		return err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width = true, color.RGBA{R: 40, G: 110, B: 180, A: 255}, 0

	p := plot.New()
	p.Title.Text = "Speed against the best peer (sim is a software cable)"
	p.X.Label.Text = "times as fast"
	p.Add(plotter.NewGrid(), bars)
	p.NominalY(labels...)
	p.X.Min, p.X.Max = math.Floor(min(p.X.Min, -1)), math.Ceil(max(p.X.Max, 1))
	var ticks plot.ConstantTicks
	for x := p.X.Min; x <= p.X.Max; x++ {
		ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprintf("%.3g", math.Exp2(x))})
	}
	p.X.Tick.Marker = ticks
	return p.Save(10*vg.Inch, vg.Inch+vg.Points(14*float64(len(labels))), path)
}

// plotCurves draws each test that has many sizes, with a line for each setup.
func (rep *report) plotCurves(dir string) error {
	byTest := map[string][]row{}
	for _, r := range slices.Concat(rep.curves()...) {
		byTest[r.Test] = append(byTest[r.Test], r)
	}
	var failures []error
	for name, rows := range byTest {
		failures = append(failures, plotCurve(rows, filepath.Join(dir, name+".png")))
	}
	return errors.Join(failures...)
}

func plotCurve(rows []row, path string) error {
	lines := map[string]plotter.XYs{}
	var ticks plot.ConstantTicks
	for _, r := range rows {
		for _, p := range append([]point{r.Subject}, r.Peers...) {
			if xy := (plotter.XY{X: float64(r.Size), Y: p.Median}); !slices.Contains(lines[p.Setup], xy) {
				lines[p.Setup] = append(lines[p.Setup], xy)
			}
		}
	}
	for size := 1; size <= maxSize; size *= 4 {
		ticks = append(ticks, plot.Tick{Value: float64(size), Label: sizeName(size)})
	}

	p := plot.New()
	p.Title.Text = rows[0].Test + " (sim is a software cable)"
	p.X.Label.Text, p.X.Scale, p.X.Tick.Marker = "message size", plot.LogScale{}, ticks
	p.Y.Label.Text, p.Y.Scale, p.Y.Tick.Marker = rows[0].Unit, plot.LogScale{}, plot.LogTicks{Prec: -1}
	p.Legend.Top, p.Legend.Left = true, true
	p.Add(plotter.NewGrid())
	var namedLines []any
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		namedLines = append(namedLines, name, lines[name])
	}
	if err := plotutil.AddLinePoints(p, namedLines...); err != nil {
		return err
	}
	return p.Save(9*vg.Inch, 5*vg.Inch, path)
}
