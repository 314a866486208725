package main

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"odl/internal/chart"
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
	curves := chart.Chart{Title: rows[0].Test + " (sim is a software cable)", Unit: rows[0].Unit, Logarithmic: true}
	drawn := map[pointKey]bool{} // a setup may be in several comparisons
	for _, r := range rows {
		for _, p := range append([]point{r.Subject}, r.Peers...) {
			if key := (pointKey{r.Test, p.Setup, r.Size}); !drawn[key] {
				drawn[key] = true
				curves.Add(p.Setup, r.Size, p.Median)
			}
		}
	}
	p, err := curves.Plot()
	if err != nil {
		return err
	}
	return p.Save(9*vg.Inch, 5*vg.Inch, path)
}
