//go:build cuda

package gpu

import (
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
)

// Variants names the variants of the matrix products that can run on this GPU at this precision.
func (d *device) Variants() []string {
	var names []string
	for _, v := range variants {
		if d.canRun(v) {
			names = append(names, v.String())
		}
	}
	return names
}

// Force makes a variant, unchecked, compute every product that it can; the table chooses for the rest.
// A sparse variant needs the weights packed after this call. With "" the table chooses for all.
func (d *device) Force(name string) error {
	found := slices.IndexFunc(variants, func(v variant) bool { return v.String() == name && d.canRun(v) })
	switch {
	case name == "":
		d.forced = nil
	case found < 0:
		return fault.Input("this GPU has no variant %q at this precision: use one of %s", name, strings.Join(d.Variants(), ", "))
	default:
		d.forced = &schedule{variant: variants[found]}
	}
	d.choices++
	return nil
}
