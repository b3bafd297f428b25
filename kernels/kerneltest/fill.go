package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	for _, words := range []int{1, 3, 4, 33, 1025, 70001} {
		add(fmt.Sprint(words), func(b *builder) *kernels.Fill {
			return &kernels.Fill{Out: b.blank(kernels.Byte, 1, 4*words), Word: 0x01020304 * uint32(words%3)}
		})
	}
}
