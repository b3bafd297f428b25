package report

import (
	_ "embed"
	"html/template"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/espalier/espalier/cmd/espalier/internal/chart"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/units"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	style template.CSS
	//go:embed page.js
	script template.JS
)

// A measure is a key of the metrics, and how it is charted.
type measure struct {
	key, title, unit string
	scale            float64
	fromZero         bool
}

// measures lists the validation scores that the runs have among the usual figures.
func (r *Report) measures() []measure {
	all := []measure{{"loss", "Training loss", "nats a token", 1, false}, {"valid_loss", "Validation loss", "nats a token", 1, false}}
	for _, score := range r.scores() {
		all = append(all, measure{"valid_" + score, "Validation " + scoreName(score), "", 1, score == "bleu"})
	}
	return append(all,
		measure{"sparsity", "Sparsity", "% of prunable weights", 100, true}, measure{"wps", "Speed", "tokens a second", 1, true},
		measure{"device_bytes", "Memory", "MiB on the device", 1.0 / (1 << 20), true}, measure{"lr", "Learning rate", "", 1, true})
}

func (r *Report) scores() []string {
	found := map[string]bool{}
	for _, one := range r.runs {
		for _, line := range one.log.Lines {
			for key := range line {
				if score, valid := strings.CutPrefix(key, "valid_"); valid && score != "loss" && score != "nll_loss" {
					found[score] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func scoreName(score string) string {
	if score == "bleu" {
		return "BLEU"
	}
	return score
}

// mostWhole bounds the figures that are written out in full.
const mostWhole = 1e15

func count(figure float64) string {
	if math.Abs(figure) >= mostWhole {
		return number(figure)
	}
	return show.Count(int64(math.Round(figure)))
}

func duration(seconds float64) string {
	if math.Abs(seconds) >= time.Duration(math.MaxInt64).Seconds()-1 {
		return number(seconds) + "s"
	}
	return (time.Duration(math.Round(seconds)) * time.Second).String()
}

// lineStyles gives each run its own. Those of one sweep have a colour for each sparsity and a dash for each way to prune.
func (r *Report) lineStyles() (all []lineStyle) {
	oneSweep := len(r.dirs) == 1 && !slices.ContainsFunc(r.runs, func(one *run) bool { return one.method == nil })
	sparsities, families := map[float64]int{}, map[string]int{}
	for i, one := range r.runs {
		colour, dash := i, i/colours
		if oneSweep {
			colour, dash = numbered(sparsities, one.method.Sparsity), 0
			if !one.method.Dense() {
				dash = numbered(families, one.method.Family())
			}
		}
		all = append(all, lineStyle{colour % colours, dash % dashes})
	}
	return all
}

// numbered numbers keys in the order in which it meets them.
func numbered[K comparable](numbers map[K]int, key K) int {
	if _, met := numbers[key]; !met {
		numbers[key] = len(numbers)
	}
	return numbers[key]
}

func (r *Report) figuresByStep() (figures []figure) {
	lineStyles, last := r.lineStyles(), 0.0
	for _, one := range r.runs {
		for _, logged := range one.log.Lines {
			last = max(last, logged["step"])
		}
	}
	for _, m := range r.measures() {
		var lines []line
		for i, one := range r.runs {
			l := line{Name: one.name, Run: i + 1, lineStyle: lineStyles[i]}
			for _, logged := range one.log.Lines {
				if value, found := logged[m.key]; found {
					l.points = append(l.points, point{x: logged["step"], y: m.scale * value, where: "step " + count(logged["step"])})
				}
			}
			if l.points != nil {
				lines = append(lines, l)
			}
		}
		if lines != nil {
			f := newFigure(m.title, m.unit, stepAxis(last), valueAxis(lines, m.fromZero), lines)
			f.XUnit = "step"
			figures = append(figures, f)
		}
	}
	return figures
}

type table struct {
	Header []string
	Rows   []tableRow
}

type tableRow struct {
	Run int
	lineStyle
	Cells []string
}

// summary has the latest figures of each run.
func (r *Report) summary() table {
	type column struct {
		heading, key string
		format       func(float64) string
	}
	columns := []column{{"step", "step", count}, {"sparsity", "sparsity", show.Percent}, {"loss", "loss", number}, {"valid loss", "valid_loss", number}}
	for _, score := range r.scores() {
		columns = append(columns, column{"valid " + scoreName(score), "valid_" + score, number})
	}
	columns = append(columns, column{"tokens/s", "wps", count},
		column{"memory", "device_bytes", func(bytes float64) string { return units.Bytes(int64(bytes)) }},
		column{"time", "wall", duration})
	t, lineStyles := table{Header: []string{"run"}}, r.lineStyles()
	for _, c := range columns {
		t.Header = append(t.Header, c.heading)
	}
	for i, one := range r.runs {
		cells := []string{one.name}
		for _, c := range columns {
			switch value, found := one.log.Last(c.key); {
			case !found:
				cells = append(cells, "–")
			case math.IsNaN(value) || math.Abs(value) >= mostWhole:
				cells = append(cells, number(value))
			default:
				cells = append(cells, c.format(value))
			}
		}
		if !one.finished {
			cells[1] = strings.TrimPrefix(cells[1]+", unfinished", "–, ")
		}
		t.Rows = append(t.Rows, tableRow{i + 1, lineStyles[i], cells})
	}
	return t
}

type curve struct {
	Name   string
	Figure figure
	Table  table
}

func (s namedSweep) curve() curve {
	c := curve{Name: baseName(s.name)}
	header, rows := s.results.Table()
	for _, heading := range header {
		c.Table.Header = append(c.Table.Header, strings.TrimPrefix(heading, ">"))
	}
	for _, cells := range rows {
		c.Table.Rows = append(c.Table.Rows, tableRow{Cells: cells})
	}
	quality, lines, last := s.results.Quality(), []line{}, 1.0
	families := quality.Families
	if len(families) == 0 {
		families = []chart.Family{{Name: "dense"}}
	}
	for i, family := range families {
		l := line{Name: family.Name, lineStyle: lineStyle{i % colours, i % dashes}}
		for _, mark := range quality.FromDense(family) {
			l.points = append(l.points, point{chart.Halvings(mark.Sparsity), mark.Mean, mark.Deviation, show.Percent(mark.Sparsity) + " sparse"})
			last = max(last, chart.Halvings(mark.Sparsity))
		}
		lines = append(lines, l)
	}
	unit := ""
	if len(s.results.Runs) > len(s.results.Curve) {
		unit = "mean over seeds, with the standard deviation"
	}
	c.Figure = newFigure(quality.Score, unit,
		axis{ticks: quality.Ticks(), high: last}, valueAxis(lines, strings.HasSuffix(quality.Score, "BLEU")), lines)
	c.Figure.XUnit, c.Figure.Legend = "sparsity", true
	return c
}

// Write writes the page.
func (r *Report) Write(w io.Writer) error {
	page, err := template.New("page").Parse(pageText)
	if err != nil {
		return err
	}
	var names []string
	for _, dir := range r.dirs {
		names = append(names, baseName(dir))
	}
	var curves []curve
	for _, s := range r.sweeps {
		curves = append(curves, s.curve())
	}
	overview, grids := r.grids()
	return page.Execute(w, map[string]any{
		"Title": strings.Join(names, ", "), "Style": style, "Script": script, "Warnings": r.Warnings, "Curves": curves,
		"Summary": r.summary(), "Figures": r.figuresByStep(), "Overview": overview, "Grids": grids,
	})
}
