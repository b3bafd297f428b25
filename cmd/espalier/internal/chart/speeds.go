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

// A Speed is the rate of one product, with its pruned weights counted too.
type Speed struct {
	Product         string
	Rows            int
	Sparsity, Flops float64
}

// WriteSpeeds draws a panel for each product, with a curve for each number of rows, in one of [Formats].
// The speeds of one curve come in order of sparsity.
func WriteSpeeds(w io.Writer, format, title string, speeds []Speed) error {
	var products []string
	var rowCounts []int
	lowest, highest := math.Inf(1), 0.0
	for _, s := range speeds {
		if !slices.Contains(products, s.Product) {
			products = append(products, s.Product)
		}
		if !slices.Contains(rowCounts, s.Rows) {
			rowCounts = append(rowCounts, s.Rows)
		}
		lowest, highest = min(lowest, s.Flops/1e9), max(highest, s.Flops/1e9)
	}
	var panels []*plot.Plot
	legend := plot.NewLegend()
	legend.Left, legend.Padding = true, vg.Points(5)
	for _, product := range products {
		p := speedPanel(product)
		for i, rows := range rowCounts {
			var points plotter.XYs
			for _, s := range speeds {
				if s.Product == product && s.Rows == rows {
					points = append(points, plotter.XY{X: 100 * s.Sparsity, Y: s.Flops / 1e9})
				}
			}
			line, marks, err := plotter.NewLinePoints(points)
			if err != nil {
				return err
			}
			shade := palette[i%len(palette)]
			line.Color, line.Width, marks.Color, marks.Shape = shade, vg.Points(2), shade, draw.CircleGlyph{}
			p.Add(line, marks)
			if len(panels) == 0 {
				legend.Add(fmt.Sprint("rows: ", rows), line)
			}
		}
		// The panels share a scale.
		p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, 100, lowest/1.2, 1.2*highest
		panels = append(panels, p)
	}

	canvas, err := draw.NewFormattedCanvas(13*vg.Inch, 5*vg.Inch, format)
	if err != nil {
		return err
	}
	page, heading, gap := draw.New(canvas), panels[0].Title.TextStyle, vg.Points(12)
	page.FillText(heading, vg.Point{X: page.Center().X, Y: page.Max.Y - gap}, title)
	// An axis's own label would squash a panel with a logarithmic scale.
	heading.Rotation = math.Pi / 2
	page.FillText(heading, vg.Point{X: gap / 2, Y: page.Center().Y}, "GFLOP/s, counting pruned weights too")
	const legendWidth = 1.3 * vg.Inch
	legend.Draw(draw.Crop(page, page.Max.X-legendWidth+gap, 0, page.Center().Y-4*gap, 0))
	tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: gap, PadTop: 3 * gap, PadLeft: 2 * gap, PadRight: legendWidth, PadBottom: gap}
	for i, area := range plot.Align([][]*plot.Plot{panels}, tiles, page)[0] {
		panels[i].Draw(area)
	}
	_, err = canvas.WriteTo(w)
	return err
}

func speedPanel(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Scale = title, "Sparsity (%)", plot.LogScale{}
	p.X.Tick.Marker = ticksAt(0, 20, 40, 60, 80, 90, 100)
	var steps []float64
	for power := 0.1; power < 1e7; power *= 10 {
		steps = append(steps, power, 2*power, 5*power)
	}
	p.Y.Tick.Marker = ticksAt(steps...)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = gridColor, gridColor
	p.Add(grid)
	return p
}

var gridColor = color.Gray{Y: 0xE4}

func ticksAt(values ...float64) plot.Ticker {
	return plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		for _, value := range values {
			if value >= low && value <= high {
				ticks = append(ticks, plot.Tick{Value: value, Label: fmt.Sprintf("%.7g", value)})
			}
		}
		return ticks
	})
}
