// Package census counts the pruned weights in a safetensors file, a piece at a time.
//
// In a file with masks, as espalier saves them, the masks say what is pruned. In any other file,
// the zeros do, in the tensors that `espalier prune` would choose.
package census

import (
	"slices"
	"strings"

	"github.com/espalier/espalier/cmd/espalier/internal/prunefile"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// A Tensor is the count for one tensor.
type Tensor struct {
	Name     string            `json:"name"`
	DType    safetensors.DType `json:"dtype"`
	Shape    []int             `json:"shape"`
	Elements int64             `json:"elements"`
	Bytes    int64             `json:"bytes"`    // with its mask
	Prunable bool              `json:"prunable"` // whether it counts toward the file's sparsity
	Pruned   int64             `json:"pruned"`
	Sparsity float64           `json:"sparsity"`
}

// A File is the count for a whole file.
type File struct {
	Sparsity float64  `json:"sparsity"` // Pruned over Weights
	Weights  int64    `json:"weights"`  // in the prunable tensors
	Pruned   int64    `json:"pruned"`
	Bytes    int64    `json:"bytes"`
	Masked   bool     `json:"masked"`  // whether masks were counted, rather than zeros
	Tensors  []Tensor `json:"tensors"` // masks are not listed on their own
}

// Take counts every tensor of file.
func Take(file *safetensors.File) (File, error) {
	infos := file.Tensors()
	total := File{Tensors: []Tensor{}}
	total.Masked = slices.ContainsFunc(infos, func(info safetensors.Info) bool { return isMask(file, info) })
	for _, info := range infos {
		total.Bytes += info.Size
		if isMask(file, info) {
			continue
		}
		mask, masked := maskOf(file, info)
		count := Tensor{
			Name: info.Name, DType: info.DType, Shape: append([]int{}, info.Shape...), Elements: info.Elements(),
			Bytes: info.Size + mask.Size, Prunable: masked || !total.Masked && prunefile.Prunes(info),
		}
		if count.Prunable {
			if err := eachPruned(file, info, func(int64) { count.Pruned++ }); err != nil {
				return File{}, err
			}
			count.Sparsity = share(count.Pruned, count.Elements)
			total.Weights += count.Elements
			total.Pruned += count.Pruned
		}
		total.Tensors = append(total.Tensors, count)
	}
	total.Sparsity = share(total.Pruned, total.Weights)
	return total, nil
}

func share(part, whole int64) float64 { return float64(part) / float64(max(1, whole)) }

// maskOf finds the mask of a matrix. A tensor that only has a mask's name is not one.
func maskOf(file *safetensors.File, matrix safetensors.Info) (safetensors.Info, bool) {
	mask, found := file.Lookup(nn.MaskPrefix + matrix.Name)
	if !found || mask.DType != safetensors.U8 || len(matrix.Shape) != 2 ||
		!slices.Equal(mask.Shape, []int{matrix.Shape[0], (matrix.Shape[1] + 7) / 8}) {
		return safetensors.Info{}, false
	}
	return mask, true
}

func isMask(file *safetensors.File, info safetensors.Info) bool {
	name, prefixed := strings.CutPrefix(info.Name, nn.MaskPrefix)
	matrix, found := file.Lookup(name)
	_, masked := maskOf(file, matrix)
	return prefixed && found && masked
}
