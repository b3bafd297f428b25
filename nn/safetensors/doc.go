// Package safetensors reads and writes safetensors files one tensor at a time, so that a file
// may be far larger than memory.
//
// A file is a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes
// end to end, row-major and little-endian. Tensors of any element type pass through as bytes.
// A header may take up to 100,000,000 bytes and list up to 1,000,000 tensors.
package safetensors
