package prunefile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// bufferName matches the usual names of tensors that are no weights, though they may have a matrix's
// shape: biases, attention masks, running statistics, and fixed tables of positions.
var bufferName = regexp.MustCompile(`(?i)(?:^|[./_])(?:bias(?:es|_k|_v|_table)?|masks?|buffers?|running_(?:mean|var)|` +
	`inv_freq|freqs(?:_cis|_cos|_sin)?|(?:cos|sin)_cached?|pe|position_ids)$`)

var prunableTypes = []safetensors.DType{safetensors.F32, safetensors.F16, safetensors.BF16}

// declare describes a file as a model. The tensors to prune become matrices, and each of the others a
// vector of one value, so that its name can still be excluded. Those that a user might expect to be
// pruned are listed.
func declare(file *safetensors.File, include []string) (set *nn.Parameters, leftOut []prune.LeftOut) {
	set = new(nn.Parameters)
	for _, info := range file.Tensors() {
		if isSavedMask(file, info.Name) {
			continue
		}
		if len(info.Shape) >= 2 {
			reason := objection(info, include)
			if reason == "" {
				shape := asMatrix(info)
				set.Matrix(info.Name, shape[0], shape[1], nn.Constant(0))
				continue
			}
			leftOut = append(leftOut, prune.LeftOut{Name: info.Name, Reason: reason})
		}
		set.Vector(info.Name, 1, nn.Constant(0))
	}
	return set, leftOut
}

// Prunes reports whether a tensor is pruned where no name is included or excluded.
func Prunes(info safetensors.Info) bool { return len(info.Shape) >= 2 && objection(info, nil) == "" }

func objection(info safetensors.Info, include []string) string {
	switch {
	case !slices.Contains(prunableTypes, info.DType):
		return fmt.Sprintf("it is %s, and only F32, F16 and BF16 are pruned", info.DType)
	case info.Elements() == 0:
		return "it is empty"
	case bufferName.MatchString(info.Name) && !slices.Contains(include, info.Name):
		return "it is named as a bias or a buffer; to prune it, include it by its full name"
	}
	return ""
}

// isSavedMask reports whether a tensor is the mask that espalier saved for another.
func isSavedMask(file *safetensors.File, name string) bool {
	weights, prefixed := strings.CutPrefix(name, nn.MaskPrefix)
	mask, _ := file.Lookup(name)
	_, found := file.Lookup(weights)
	return prefixed && found && mask.DType == safetensors.U8
}
