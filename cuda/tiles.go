package cuda

// Tiles is a kernel's argument that lets the tensor memory accelerator of sm_90 copy tiles of a
// row-major matrix of 16-bit values. The kernel's parameter is a TensorMap, of "hopper.cuh".
type Tiles struct {
	Data        Pointer // on a 16-byte boundary
	Rows, Cols  int
	StrideBytes int64 // a multiple of 16
	TileRows    int   // at most 256; a tile has 64 columns
}
