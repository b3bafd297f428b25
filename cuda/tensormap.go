//go:build cuda

package cuda

/*
#include "driver.h"

// The map needs a better boundary than Go gives, and the address is no Go pointer.
static CUresult encode_tiles(cuuint64_t *words, CUdeviceptr data, const cuuint64_t *extents, cuuint64_t stride,
                             const cuuint32_t *box, CUtensorMapSwizzle swizzle) {
  CUtensorMap map = {{0}};
  const cuuint32_t steps[2] = {1, 1};
  CUresult result = cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, (void *)data, extents,
                                           &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                           CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  __builtin_memcpy(words, &map, sizeof map);
  return result;
}
*/
import "C"

import (
	"fmt"
	"math"
	"slices"
)

type tensorMap [C.CU_TENSOR_MAP_NUM_QWORDS]C.cuuint64_t

var swizzles = map[int]C.CUtensorMapSwizzle{32: C.CU_TENSOR_MAP_SWIZZLE_64B, 64: C.CU_TENSOR_MAP_SWIZZLE_128B}

// encodeTiles returns the arguments with a tensor map in the place of each [Tiles].
func (c *Context) encodeTiles(arguments []any) (encoded []any, err error) {
	encoded = slices.Clone(arguments)
	for i, argument := range arguments {
		if tiles, ok := argument.(Tiles); ok {
			if encoded[i], err = c.tensorMap(tiles); err != nil {
				return nil, fmt.Errorf("argument %d, %+v: %w", i, tiles, err)
			}
		}
	}
	return encoded, nil
}

func (c *Context) tensorMap(t Tiles) (tensorMap, error) {
	var words tensorMap
	swizzle, ok := swizzles[t.TileCols]
	if !ok || t.TileRows < 0 || t.TileRows > math.MaxInt32 {
		return words, fmt.Errorf("a tile has 32 or 64 columns and up to 256 rows, not %d and %d", t.TileCols, t.TileRows)
	}
	extents := [2]C.cuuint64_t{C.cuuint64_t(t.Cols), C.cuuint64_t(t.Rows)}
	box := [2]C.cuuint32_t{C.cuuint32_t(t.TileCols), C.cuuint32_t(t.TileRows)}
	err := c.use(func() error {
		return check("cuTensorMapEncodeTiled", C.encode_tiles(&words[0], C.CUdeviceptr(t.Data), &extents[0],
			C.cuuint64_t(t.StrideBytes), &box[0], swizzle))
	})
	// CUTLASS corrects the maps of these drivers in the same way, in cute/atom/copy_traits_sm90_tma.hpp.
	const smallBytes, wrongBit = 128 << 10, 1 << 21
	driver := c.device.Driver
	if 1000*driver.Major+10*driver.Minor <= 13010 && int64(t.Rows-1)*t.StrideBytes+2*int64(t.Cols) < smallBytes {
		words[1] &^= wrongBit
	}
	return words, err
}
