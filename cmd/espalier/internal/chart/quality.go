package chart

import (
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Mark is a score at one sparsity, over some seeds.
type Mark struct{ Sparsity, Mean, Deviation float64 }

// A Family is the marks of one way to prune, by rising sparsity.
type Family struct {
	Name  string
	Marks []Mark
}

// Quality is how a score fares as sparsity rises.
type Quality struct {
	Score    string
	Dense    *Mark // optional
	Families []Family
}

// Halvings places a sparsity on an axis where each step halves what is left, so that 95% and 98% stand apart.
func Halvings(sparsity float64) float64 { return -math.Log2(1 - sparsity) }

// Ticks labels sparsity 0 and those of the marks, less any that is too near the one before.
func (q Quality) Ticks() (ticks []plot.Tick) {
	all := []float64{0}
	for _, family := range q.Families {
		for _, mark := range family.Marks {
			all = append(all, mark.Sparsity)
		}
	}
	slices.Sort(all)
	gap := Halvings(all[len(all)-1]) / 12
	for _, sparsity := range all {
		if at := Halvings(sparsity); ticks == nil || at-ticks[len(ticks)-1].Value > gap {
			ticks = append(ticks, plot.Tick{Value: at, Label: fmt.Sprintf("%.6g%%", 100*sparsity)})
		}
	}
	return ticks
}

// FromDense returns a family's marks after the dense one, where each curve starts.
func (q Quality) FromDense(family Family) []Mark {
	if q.Dense == nil {
		return family.Marks
	}
	return append([]Mark{*q.Dense}, family.Marks...)
}

// marks are what the plotters of lines and of error bars take.
type marks []Mark

func (m marks) Len() int                         { return len(m) }
func (m marks) XY(i int) (x, y float64)          { return Halvings(m[i].Sparsity), m[i].Mean }
func (m marks) YError(i int) (low, high float64) { return m[i].Deviation, m[i].Deviation }

var glyphs = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.CrossGlyph{}}

// Write draws the curves in one of [Formats].
func (q Quality) Write(w io.Writer, format string) error {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = "Sparsity", q.Score
	p.X.Tick.Marker = plot.ConstantTicks(q.Ticks())
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = gridColor, gridColor
	p.Add(grid)
	p.X.Tick.Label.Font.Size, p.Y.Tick.Label.Font.Size = 12, 12
	p.Legend.Left, p.Legend.XOffs, p.Legend.ThumbnailWidth, p.Legend.Padding = true, vg.Points(10), vg.Points(32), vg.Points(3)
	for i, family := range q.Families {
		curve := marks(q.FromDense(family))
		// The legend goes in the corner that the curves leave free.
		p.Legend.Top = curve[len(curve)-1].Mean > curve[0].Mean
		if err := addMarks(p, family.Name, curve, palette[i%len(palette)], glyphs[i%len(glyphs)]); err != nil {
			return err
		}
	}
	if q.Dense != nil {
		level := plotter.NewFunction(func(float64) float64 { return q.Dense.Mean })
		level.Color, level.Dashes = color.Gray{0x60}, []vg.Length{vg.Points(4), vg.Points(4)}
		p.Add(level)
		if err := addMarks(p, "", marks{*q.Dense}, level.Color, glyphs[0]); err != nil {
			return err
		}
		p.Legend.Add(" dense", level)
	}
	if p.Y.Min <= p.Y.Max {
		scores := RoundTicks(p.Y.Min, p.Y.Max)
		p.Y.Tick.Marker, p.Y.Min, p.Y.Max = plot.ConstantTicks(scores), scores[0].Value, scores[len(scores)-1].Value
		p.X.Min, p.X.Max = 0, max(1, p.X.Max)
	}
	return writePlot(w, format, p)
}

func addMarks(p *plot.Plot, name string, curve marks, ink color.Color, glyph draw.GlyphDrawer) error {
	line, points, err := plotter.NewLinePoints(curve)
	if err != nil {
		return err
	}
	line.Color, line.Width = ink, vg.Points(2)
	points.Color, points.Shape, points.Radius = ink, glyph, vg.Points(4)
	p.Add(line, points)
	if name != "" {
		p.Legend.Add(" "+name, line, points)
	}
	bars, err := plotter.NewYErrorBars(curve)
	if err == nil && slices.ContainsFunc(curve, func(m Mark) bool { return m.Deviation > 0 }) {
		bars.Color, bars.Width = ink, vg.Points(1)
		p.Add(bars)
	}
	return err
}
