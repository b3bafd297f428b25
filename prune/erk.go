package prune

import (
	"cmp"
	"slices"

	"github.com/espalier/espalier/internal/fault"
)

// A claim is one matrix's part in sharing out the weights that are kept.
type claim struct {
	weight      float64 // its share, while neither bound holds it
	least, most int64   // in units
	unit        int64   // the size of a unit
}

// ideal is how many units the claim gets, as a fraction, when a share of 1 is worth rate weights.
func (c claim) ideal(rate float64) float64 {
	return min(max(rate*c.weight/float64(c.unit), float64(c.least)), float64(c.most))
}

// shareByERK fills in the counts of members.
func (p *Pruner) shareByERK(amount Amount, members []int, alive []int64, q quota) error {
	// Rows and columns differ in size, so their total is counted in weights.
	grain, name := p.matrices[members[0]].unitSize(), p.config.Pattern.unitName()
	if p.config.Pattern.lines() {
		if _, isCount := amount.(Count); isCount {
			return fault.Input("the scope erk cannot share out a count of %s, which differ in length: "+
				"give a share or a target", name)
		}
		grain, name = 1, "weights"
	}
	claims := make([]claim, len(members))
	var size, left, allowed int64
	for at, i := range members {
		m := p.matrices[i]
		unit := m.unitSize() / grain
		claims[at] = claim{float64(m.rows + m.cols), alive[i] - q.room[i], alive[i], unit}
		size, left, allowed = size+m.units()*unit, left+alive[i]*unit, allowed+q.room[i]*unit
	}
	count := amount.of(size, left)
	if err := p.checkRoom(count, left, allowed, members, name); err != nil {
		return err
	}
	for at, kept := range apportion(claims, left-count) {
		q.counts[members[at]] = alive[members[at]] - kept
	}
	return nil
}

// apportion shares total out in proportion to the claims' weights, within their bounds. Where every
// unit is 1 the sum is exact, and otherwise as near as rounding each claim up or down allows.
func apportion(claims []claim, total int64) []int64 {
	var low, high float64
	for _, c := range claims {
		high = max(high, float64(c.most*c.unit+1)/c.weight)
	}
	for range 100 {
		rate, sum := (low+high)/2, 0.0
		for _, c := range claims {
			sum += float64(c.ideal(rate) * float64(c.unit))
		}
		if sum <= float64(total) {
			low = rate
		} else {
			high = rate
		}
	}
	shares, order := make([]int64, len(claims)), make([]int, len(claims))
	for i, c := range claims {
		shares[i], order[i] = int64(c.ideal(low)), i
		total -= shares[i] * c.unit
	}
	remainder := func(i int) float64 { return claims[i].ideal(low) - float64(shares[i]) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(remainder(b), remainder(a)) })
	for _, i := range order {
		if c := claims[i]; shares[i] < c.most && 2*total > c.unit {
			shares[i]++
			total -= c.unit
		}
	}
	return shares
}
