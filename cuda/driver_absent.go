//go:build !cuda

package cuda

import "os"

// Built tells whether this binary was built with the tag cuda.
const Built = false

func devices() ([]Device, error) {
	return nil, explain(os.DirFS("/"), "this binary was built without CUDA",
		"run `make build`, or build with `-tags cuda` and the flags that `espalier doctor --env` prints")
}
