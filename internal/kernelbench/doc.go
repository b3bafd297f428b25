// Package kernelbench times single ops on the shapes of a model, for `espalier bench kernels`. The
// same cases serve the tests that count a kernel's bank conflicts and sectors.
package kernelbench
