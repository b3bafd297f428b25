package gpu

import "github.com/espalier/espalier/kernels"

// censusTile is the side of the squares in which a mask is counted, and in which products skip it.
const censusTile = 64

// The fields of a tile's record in census.cu.
const (
	prunedField       = 1<<14 - 1
	twoOfFourInRows   = 1 << 14
	twoOfFourInCols   = 1 << 15
	censusRecordBytes = 2
)

// A census is what the host knows of a mask.
type census struct {
	rows, cols int
	kept       int64
	occupied   []bool // for each tile, by rows: whether it has a kept weight
	liveTiles  int    // how many have
	// No run of four in a row, or in a column, has more than two kept weights.
	twoOfFourInRows, twoOfFourInCols bool
}

func censusTiles(rows, cols int) int { return ceilDiv(rows, censusTile) * ceilDiv(cols, censusTile) }

// newCensus sums up the records of a mask's tiles.
func newCensus(rows, cols int, records []uint16) census {
	c := census{rows: rows, cols: cols, occupied: make([]bool, len(records))}
	across, inAll := ceilDiv(cols, censusTile), uint16(twoOfFourInRows|twoOfFourInCols)
	for i, record := range records {
		area := min(censusTile, rows-i/across*censusTile) * min(censusTile, cols-i%across*censusTile)
		if kept := area - int(record&prunedField); kept > 0 {
			c.kept, c.liveTiles, c.occupied[i] = c.kept+int64(kept), c.liveTiles+1, true
		}
		inAll &= record
	}
	c.twoOfFourInRows, c.twoOfFourInCols = inAll&twoOfFourInRows != 0, inAll&twoOfFourInCols != 0
	return c
}

func (c census) density() float64 { return float64(c.kept) / (float64(c.rows) * float64(c.cols)) }

// A survey is the part of a plan that counts masks. The host waits for it before the op's launches.
type survey struct {
	launches []launch
	weights  []kernels.Weights // their records lie one after the other at the start of the scratch
	records  int
}

// surveyed is the twin of Surveyed.
type surveyed struct {
	mask    matrix
	records address
}

// takeCensus plans a survey. It comes first in a plan.
func (p *plan) takeCensus(weights []kernels.Weights) {
	const warps = 8
	if len(weights) == 0 {
		return
	}
	s, items := &survey{weights: weights}, make([]surveyed, len(weights))
	for i, w := range weights {
		items[i] = surveyed{matrixOf(w.Mask), p.scratch + address(censusRecordBytes*s.records)}
		s.records += censusTiles(w.Mask.Rows, w.Mask.Cols)
	}
	p.reserve(censusRecordBytes * int64(s.records))
	blocks := func(i int) int { return ceilDiv(censusTiles(weights[i].Mask.Rows, weights[i].Mask.Cols), warps) }
	for _, l := range splitList(p, items, blocks) {
		p.add(launch{
			source: "census.cu", kernel: "census",
			grid: dim{x: l.blocks}, block: dim{x: warps * 32}, arguments: []any{l.argument},
		})
	}
	s.launches, p.launches, p.survey = p.launches, nil, s
}
