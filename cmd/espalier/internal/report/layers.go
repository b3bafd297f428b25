package report

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
)

// A grid is sparsity by row and column, shaded.
type grid struct {
	Title   string
	Run     int
	Open    bool
	Corner  string
	Columns []string
	Rows    []*gridRow
}

type gridRow struct {
	Name  string
	Run   int
	Cells map[string]*share // by column
}

// A share is some weights of a run.
type share struct {
	weights, pruned int64
	whole           float64 // the sparsity of the run
}

func (s *share) sparsity() float64 { return float64(s.pruned) / float64(max(1, s.weights)) }
func (s *share) Text() string      { return show.Percent(s.sparsity()) }
func (s *share) Denser() bool      { return s.sparsity() < s.whole }
func (s *share) Detail() string {
	return show.Count(s.weights-s.pruned) + " of " + show.Count(s.weights) + " kept"
}

// Shade is full where the share that is kept is twice, or half, that of the whole run. Sparsities lie too close
// together to be told apart on a fixed scale.
func (s *share) Shade() float64 {
	if s.sparsity() == s.whole {
		return 0
	}
	return math.Round(60*min(1, math.Abs(math.Log2((1-s.sparsity())/(1-s.whole))))) / 100
}

func (g *grid) add(rowName string, run int, column string, part share) {
	if !slices.Contains(g.Columns, column) {
		g.Columns = append(g.Columns, column)
	}
	at := slices.IndexFunc(g.Rows, func(row *gridRow) bool { return row.Name == rowName })
	if at < 0 {
		at, g.Rows = len(g.Rows), append(g.Rows, &gridRow{rowName, run, map[string]*share{}})
	}
	if sum := g.Rows[at].Cells[column]; sum != nil {
		part.weights, part.pruned = part.weights+sum.weights, part.pruned+sum.pruned
	}
	g.Rows[at].Cells[column] = &part
}

var numberedLayer = regexp.MustCompile(`^((?:.*?\.)??\d+)\.(.+)$`)

const wholeLayer = "all"

// splitName parts a matrix's name after its layer's number. A matrix without one is a layer by itself.
func splitName(name string) (layer, matrix string) {
	name = strings.TrimSuffix(name, ".weight")
	if match := numberedLayer.FindStringSubmatch(name); match != nil {
		return match[1], match[2]
	}
	return name, ""
}

// grids returns one of all pruned runs by layer, and one for each by layer and matrix.
func (r *Report) grids() (overview grid, each []grid) {
	overview.Corner = "run"
	for i, one := range r.runs {
		if one.masks.Pruned == 0 {
			continue
		}
		own := grid{Run: i + 1, Corner: "layer",
			Title: one.name + ", " + show.Percent(one.masks.Sparsity) + " at step " + show.Count(one.masksStep)}
		for _, tensor := range one.masks.Tensors {
			if !tensor.Prunable {
				continue
			}
			layer, matrix := splitName(tensor.Name)
			part := share{tensor.Elements, tensor.Pruned, one.masks.Sparsity}
			overview.add(one.name, i+1, layer, part)
			own.add(layer, 0, wholeLayer, part)
			if matrix != "" {
				own.add(layer, 0, matrix, part)
			}
		}
		each = append(each, own)
	}
	for i := range each {
		each[i].Open = len(each) <= 3
	}
	return overview, each
}
