package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"

	"golang.org/x/image/vector"
)

// look is what the icon shows, in the words of its tooltip.
type look string

const (
	connected    look = "connected"
	disconnected look = "disconnected"
	copying      look = "copying files"
	trouble      look = "needs attention"
)

const iconSize = 64

// outline is a polygon, as x and y in turn.
type outline []float32

var (
	tile = outline{12, 2, 52, 2, 62, 12, 62, 52, 52, 62, 12, 62, 2, 52, 2, 12}
	// Each look has a sign of its own, for those who cannot tell the colours apart.
	drawings = map[look]struct {
		colour color.RGBA
		sign   []outline
	}{
		connected:    {color.RGBA{0x26, 0xa2, 0x69, 0xff}, []outline{{38, 8, 16, 36, 29, 36, 26, 56, 48, 28, 35, 28}}},
		disconnected: {color.RGBA{0x77, 0x76, 0x7b, 0xff}, []outline{{14, 28, 50, 28, 50, 36, 14, 36}}},
		trouble:      {color.RGBA{0xe6, 0x61, 0x00, 0xff}, []outline{{27, 11, 37, 11, 35, 39, 29, 39}, {28, 45, 36, 45, 36, 53, 28, 53}}},
		copying: {color.RGBA{0x1c, 0x71, 0xd8, 0xff}, []outline{
			{14, 18, 38, 18, 38, 11, 52, 21, 38, 31, 38, 24, 14, 24}, {50, 40, 26, 40, 26, 33, 12, 43, 26, 53, 26, 46, 50, 46},
		}},
	}
)

func (l look) icon() []byte {
	canvas := image.NewRGBA(image.Rect(0, 0, iconSize, iconSize))
	tile.fill(canvas, drawings[l].colour)
	for _, part := range drawings[l].sign {
		part.fill(canvas, color.White)
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, canvas) // a bytes.Buffer takes all
	return encoded.Bytes()
}

func (o outline) fill(canvas *image.RGBA, colour color.Color) {
	pen := vector.NewRasterizer(iconSize, iconSize)
	pen.MoveTo(o[0], o[1])
	for i := 2; i < len(o); i += 2 {
		pen.LineTo(o[i], o[i+1])
	}
	pen.ClosePath()
	pen.Draw(canvas, canvas.Bounds(), image.NewUniform(colour), image.Point{})
}
