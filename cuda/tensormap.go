//go:build cuda

package cuda

/*
#include "driver.h"

// The map needs a better boundary than Go gives, and the address is no Go pointer.
static CUresult encode_tiles(cuuint64_t *words, CUdeviceptr data, const cuuint64_t *extents, cuuint64_t stride,
                             cuuint32_t tile_rows) {
  CUtensorMap map = {{0}};
  const cuuint32_t box[2] = {64, tile_rows}, steps[2] = {1, 1};
  CUresult result = cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, (void *)data, extents,
                                           &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                           CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  __builtin_memcpy(words, &map, sizeof map);
  return result;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

type tensorMap [C.CU_TENSOR_MAP_NUM_QWORDS]C.cuuint64_t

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
	if t.TileRows < 0 || t.TileRows > math.MaxInt32 {
		return words, errors.New("its tile is out of range")
	}
	extents := [2]C.cuuint64_t{C.cuuint64_t(t.Cols), C.cuuint64_t(t.Rows)}
	err := c.use(func() error {
		return check("cuTensorMapEncodeTiled", C.encode_tiles(&words[0], C.CUdeviceptr(t.Data), &extents[0],
			C.cuuint64_t(t.StrideBytes), C.cuuint32_t(t.TileRows)))
	})
	// CUTLASS corrects the maps of these drivers in the same way, in cute/atom/copy_traits_sm90_tma.hpp.
	const smallBytes, wrongBit = 128 << 10, 1 << 21
	driver := c.device.Driver
	if 1000*driver.Major+10*driver.Minor <= 13010 && int64(t.Rows-1)*t.StrideBytes+2*int64(t.Cols) < smallBytes {
		words[1] &^= wrongBit
	}
	return words, err
}
