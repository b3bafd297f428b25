package prune

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// A Pattern is the shape of what is pruned. The zero Pattern is unstructured: single weights,
// anywhere. A matrix whose shape cannot take the pattern is left out, and listed in the [Report].
type Pattern struct {
	kind       patternKind
	n, m       int
	rows, cols int
	norm       Norm
	// transposable makes N:M hold down the columns too.
	transposable bool
}

type patternKind uint8

const (
	unstructured patternKind = iota
	nOfM
	blocks
	wholeRows
	wholeColumns
)

// A Norm makes one score of those in a block, a row or a column.
type Norm uint8

// The norms.
const (
	L1 Norm = iota + 1 // by their sum
	L2                 // by the sum of their squares
)

// NOfM keeps n of every m neighbours in a row, where m is a power of two up to 32. On the way there,
// each prune takes the lowest scores that are not among the n best of their m.
func NOfM(n, m int) Pattern { return Pattern{kind: nOfM, n: n, m: m} }

// Transposable is 2:4 both along the rows and down the columns, so that sparse tensor cores serve the
// backward pass too. Each prune takes the lowest scores outside the best such pattern of their 4×4 block.
func Transposable() Pattern { return Pattern{kind: nOfM, n: 2, m: 4, transposable: true} }

// Blocks prunes whole blocks of rows × cols weights.
func Blocks(rows, cols int, norm Norm) Pattern {
	return Pattern{kind: blocks, rows: rows, cols: cols, norm: norm}
}

// Rows prunes whole rows, which in a linear layer are its outputs.
func Rows(norm Norm) Pattern { return Pattern{kind: wholeRows, norm: norm} }

// Columns prunes whole columns, which in a linear layer are its inputs.
func Columns(norm Norm) Pattern { return Pattern{kind: wholeColumns, norm: norm} }

func (p Pattern) String() string {
	switch p.kind {
	case nOfM:
		if p.transposable {
			return "2:4:transposable"
		}
		return fmt.Sprintf("%d:%d", p.n, p.m)
	case blocks:
		return fmt.Sprintf("block:%dx%d:l%d", p.rows, p.cols, p.norm)
	case wholeRows:
		return fmt.Sprintf("rows:l%d", p.norm)
	case wholeColumns:
		return fmt.Sprintf("columns:l%d", p.norm)
	}
	return "unstructured"
}

// MarshalText returns the pattern's name.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

var patternSyntax = regexp.MustCompile(
	`^(?:unstructured|2:4:transposable|(\d{1,9}):(\d{1,9})|(?:block:(\d{1,9})x(\d{1,9})|(rows|columns))(?::l([12]))?)$`)

// UnmarshalText reads "unstructured", "2:4", "2:4:transposable", "block:4x4", "rows" or "columns". The
// last three may end in ":l1", which is the default, or ":l2".
func (p *Pattern) UnmarshalText(text []byte) error {
	fields := patternSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if fields == nil {
		return fault.Input("there is no pattern %q: choose from unstructured, N:M (as in 2:4), 2:4:transposable, "+
			"block:RxC (as in block:4x4), rows and columns; the last three may end in :l1 or :l2", text)
	}
	number := func(field int) int {
		value, _ := strconv.Atoi(fields[field]) // a field that is absent gives 0
		return value
	}
	parsed, norm := Pattern{}, max(L1, Norm(number(6)))
	switch {
	case fields[0] == Transposable().String():
		parsed = Transposable()
	case fields[1] != "":
		parsed = NOfM(number(1), number(2))
	case fields[3] != "":
		parsed = Blocks(number(3), number(4), norm)
	case fields[5] == "rows":
		parsed = Rows(norm)
	case fields[5] == "columns":
		parsed = Columns(norm)
	}
	if err := parsed.check(); err != nil {
		return err
	}
	*p = parsed
	return nil
}

func (p Pattern) check() error {
	switch {
	case p.kind == nOfM && (p.n < 1 || p.n >= p.m || 32%p.m != 0):
		return fault.Input("the pattern %v is impossible: N must be from 1 to M-1, and M one of 2, 4, 8, 16 and 32", p)
	case p.kind == blocks && (p.rows < 1 || p.cols < 1):
		return fault.Input("a block of %dx%d is empty: it needs at least one row and one column", p.rows, p.cols)
	case p.pooled() && p.norm != L1 && p.norm != L2:
		return fault.Input("the pattern %v has no such norm: choose L1 or L2", p)
	}
	return nil
}

// Groups returns N and M of an N:M pattern, and zeros for any other.
func (p Pattern) Groups() (n, m int) { return p.n, p.m }

// Misfit says why a matrix cannot take the pattern, or nothing if it can.
func (p Pattern) Misfit(rows, cols int) string {
	_, misfit := p.unit(rows, cols)
	return misfit
}

// pooled reports whether weights go in groups that have one score.
func (p Pattern) pooled() bool { return p.kind >= blocks }

// lines reports whether whole rows or columns go, which differ in size from matrix to matrix.
func (p Pattern) lines() bool { return p.kind == wholeRows || p.kind == wholeColumns }

// sparsity is where the pattern must end, or 0 if it may end anywhere.
func (p Pattern) sparsity() float64 {
	if p.kind != nOfM {
		return 0
	}
	return 1 - float64(p.n)/float64(p.m)
}

// Unit returns the shape of what the pattern prunes at once from a matrix that can take it: one weight, a block, a row
// or a column.
func (p Pattern) Unit(rows, cols int) kernels.Block {
	unit, _ := p.unit(rows, cols)
	return unit
}

// unit returns the shape of what goes at once from a matrix, or why it cannot take the pattern.
func (p Pattern) unit(rows, cols int) (unit kernels.Block, misfit string) {
	unit = kernels.Block{Rows: 1, Cols: 1}
	switch p.kind {
	case nOfM:
		if cols%p.m != 0 {
			misfit = fmt.Sprintf("%v needs a multiple of %d columns, and it has %d", p, p.m, cols)
		} else if p.transposable && rows%p.m != 0 {
			misfit = fmt.Sprintf("%v needs a multiple of %d rows, and it has %d", p, p.m, rows)
		}
	case blocks:
		unit = kernels.Block{Rows: p.rows, Cols: p.cols}
		if rows%p.rows != 0 || cols%p.cols != 0 {
			misfit = fmt.Sprintf("blocks of %dx%d do not divide its shape, %dx%d", p.rows, p.cols, rows, cols)
		}
	case wholeRows:
		unit.Cols = cols
	case wholeColumns:
		unit.Rows = rows
	}
	return unit, misfit
}

// unitName says, in the plural, what the pattern counts.
func (p Pattern) unitName() string {
	return [...]string{"weights", "weights", "blocks", "rows", "columns"}[p.kind]
}
