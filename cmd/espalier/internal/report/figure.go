package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"

	"github.com/espalier/espalier/cmd/espalier/internal/chart"
)

// A figure is a chart in percentages of its own box, from the top left. So the page can give it any size, and
// its text keeps the page's.
type figure struct {
	Title, Unit string
	XUnit       string
	X, Y        []tick
	Lines       []drawnLine
	Legend      bool
}

type tick struct {
	At    float64
	Label string
}

// A lineStyle tells one line from the others.
type lineStyle struct{ Colour, Dash int }

// The page's style sheet has this many of each.
const colours, dashes = 8, 4

// A point whose y is NaN breaks its line.
type point struct {
	x, y, deviation float64
	where           string // the words for x
}

type line struct {
	Name string
	Run  int // from 1, or 0 if it is no single run's
	lineStyle
	points []point
}

type drawnLine struct {
	line
	Path, Dots, Bars string
	Readings         [][3]any // x, y and the words for them
}

// An axis maps figures to percentages.
type axis struct {
	ticks       []plot.Tick
	low, high   float64
	logarithmic bool
}

func (a axis) at(value float64) float64 {
	value = min(max(value, a.low), a.high)
	share := (value - a.low) / (a.high - a.low)
	if a.logarithmic {
		share = (math.Log(value) - math.Log(a.low)) / (math.Log(a.high) - math.Log(a.low))
	}
	return math.Round(1e4*share) / 100
}

func roundAxis(low, high float64) axis {
	ticks := chart.RoundTicks(low, high)
	return axis{ticks: ticks, low: ticks[0].Value, high: ticks[len(ticks)-1].Value}
}

// stepAxis ends at the last step.
func stepAxis(last float64) axis {
	last = max(chart.Bounded(last), 5)
	return axis{ticks: slices.DeleteFunc(chart.RoundTicks(0, last), func(t plot.Tick) bool { return t.Value > last }), high: last}
}

// valueAxis holds all the points. It is logarithmic where the largest would flatten the rest, as a run that diverges does.
func valueAxis(lines []line, fromZero bool) axis {
	low, high := math.Inf(1), math.Inf(-1)
	for _, l := range lines {
		for _, p := range l.points {
			if !math.IsNaN(p.y) {
				low, high = min(low, chart.Bounded(p.y-p.deviation)), max(high, chart.Bounded(p.y+p.deviation))
			}
		}
	}
	switch {
	case low > high:
		return roundAxis(0, 1)
	case fromZero:
		return roundAxis(min(0, low), max(0, high))
	case low <= 0 || high < 30*low:
		return roundAxis(low, high)
	}
	a := axis{logarithmic: true}
	first, last := int(math.Floor(math.Log10(low))), int(math.Ceil(math.Log10(high)))
	for power := first; power <= last; power += 1 + (last-first)/7 {
		a.ticks = append(a.ticks, plot.Tick{Value: math.Pow10(power), Label: chart.Label(math.Pow10(power), max(0, -power))})
	}
	a.low, a.high = math.Pow10(first), math.Pow10(last)
	return a
}

func newFigure(title, unit string, x, y axis, lines []line) figure {
	f := figure{Title: title, Unit: unit}
	if y.logarithmic {
		f.Unit = strings.TrimPrefix(unit+", log scale", ", ")
	}
	for _, t := range x.ticks {
		f.X = append(f.X, tick{x.at(t.Value), t.Label})
	}
	for _, t := range y.ticks {
		f.Y = append(f.Y, tick{100 - y.at(t.Value), t.Label})
	}
	for _, l := range lines {
		f.Lines = append(f.Lines, l.draw(x, y))
	}
	return f
}

func (l line) draw(x, y axis) drawnLine {
	const fewPoints = 12
	var path, dots, bars strings.Builder
	drawn, points := drawnLine{line: l, Readings: [][3]any{}}, thin(l.points)
	gap := func(i int) bool { return i < 0 || i >= len(points) || math.IsNaN(points[i].y) }
	for i, p := range points {
		if gap(i) {
			continue
		}
		across, down, move := x.at(p.x), math.Round(100*(100-y.at(p.y)))/100, "L"
		if gap(i - 1) {
			move = "M"
		}
		fmt.Fprintf(&path, "%s%v %v", move, across, down)
		if len(points) <= fewPoints || gap(i-1) && gap(i+1) {
			fmt.Fprintf(&dots, "M%v %vh0.001", across, down)
		}
		words := p.where + ": " + number(p.y)
		if p.deviation > 0 {
			fmt.Fprintf(&bars, "M%v %.2fV%.2f", across, 100-y.at(p.y-p.deviation), 100-y.at(p.y+p.deviation))
			words += " ± " + number(p.deviation)
		}
		drawn.Readings = append(drawn.Readings, [3]any{across, down, words})
	}
	drawn.Path, drawn.Dots, drawn.Bars = path.String(), dots.String(), bars.String()
	return drawn
}

// thin keeps the page small for a long log. Of each stretch it keeps the lowest and the highest point and any gap,
// so no spike is lost.
func thin(points []point) (kept []point) {
	const stretches = 200
	if len(points) <= 2*stretches {
		return points
	}
	byHeight := func(a, b point) int { return cmp.Compare(a.y, b.y) } // NaN is the lowest
	kept = append(kept, points[0])
	for stretch := range slices.Chunk(points[1:len(points)-1], len(points)/stretches+1) {
		ends := []point{slices.MinFunc(stretch, byHeight), slices.MaxFunc(stretch, byHeight)}
		slices.SortFunc(ends, func(a, b point) int { return cmp.Compare(a.x, b.x) })
		kept = append(kept, ends...)
	}
	return append(kept, points[len(points)-1])
}

// number writes a figure to four digits, or whole.
func number(figure float64) string {
	switch size := math.Abs(figure); {
	case math.IsNaN(figure) || math.IsInf(figure, 0):
		return "not finite"
	case size >= 1000 && size < mostWhole:
		return count(figure)
	case size == 0:
		return "0"
	}
	return fmt.Sprintf("%#.4g", figure)
}
