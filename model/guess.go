package model

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// These match the usual names of tensors, as PyTorch, Flax, Keras and the common quantisers give them.
var (
	// Biases, attention masks, running statistics and fixed tables of positions.
	bufferName = regexp.MustCompile(`(?i)(?:^|[./_])(?:bias(?:es|_k|_v|_table)?|masks?|buffers?|running_(?:mean|var)|` +
		`inv_freq|freqs(?:_cis|_cos|_sin)?|(?:cos|sin)_cached?|pe|position_ids)$`)
	// What scales a weight, is a factor of it, or is an optimizer's state for it.
	partName = regexp.MustCompile(`(?i)(?:^|[./_])(?:scales?(?:_inv|_2|_ub)?|q?zeros?|zero_points?|absmax|amax|scb|quant_map|codebooks?|` +
		`gamma(?:_?\d)?|beta|gain|exp_avg(?:_sq)?|momentum(?:_buffer)?|orig)$|weight_[guv]$|[./]parametrizations[./]|^parametrizations[./]|` +
		`(?:^|[./_])lora_|(?:^|[./_])(?:layer|group|rms|batch)?_?norm\d*[./]weight$`)
	// Embeddings, positions and the routers of experts, wherever they lie.
	tableName = regexp.MustCompile(`(?i)embed|(?:^|[./_])(?:wte|wpe|embs?|pos|positions?|tokens?|shared|lookup|relative_attention_bias|rel_pos_?[hw]?|router)` +
		`(?:[./](?:weight|kernel))?$|moe[./]gate[./]weight$|\d[./]mlp[./]gate[./]weight$`)
	// The last layers of a model, unless they lie in a numbered block.
	headName  = regexp.MustCompile(`(?i)(?:^|[./_])(?:heads?|classifier|cls|score|logits|pooler|predictions|outputs?|generator|unembed|vocab|proj_out)(?:[./_]|$)`)
	blockName = regexp.MustCompile(`[./_]\d+[./]`)
)

// guessMatrices finds the matrices of a model of no known family, and their roles, by names and shapes.
func (m *Model) guessMatrices() error {
	file := m.Weights
	for _, info := range file.Tensors() {
		masked, hasPrefix := strings.CutPrefix(info.Name, nn.MaskPrefix)
		_, found := file.Lookup(masked)
		if len(info.Shape) < 2 || hasPrefix && found || m.bare == nil && archive.Reserved(info.Name) {
			continue
		}
		if reason := whyNotWeights(file, info); reason != "" {
			m.leftOut = append(m.leftOut, prune.LeftOut{Name: info.Name, Reason: reason})
			continue
		}
		if err := m.addGuessed(info); err != nil {
			return err
		}
	}
	// A lone "fc" is the last layer of a network that has others, as in a ResNet.
	if blocks := len(m.matrices) - count(m.matrices, matrix.isOutsideBlocks); blocks > 1 {
		if at := slices.IndexFunc(m.matrices, func(x matrix) bool { return x.Name == "fc.weight" }); at >= 0 {
			m.matrices[at].role = outside
		}
	}
	guessAxes(file, m.matrices)
	return nil
}

func count[T any](list []T, holds func(T) bool) (n int) {
	for _, one := range list {
		if holds(one) {
			n++
		}
	}
	return n
}

// whyNotWeights says why a tensor of two or more dimensions is not a matrix of weights, if it is not.
func whyNotWeights(file *safetensors.File, info safetensors.Info) string {
	_, masked := file.Lookup(nn.MaskPrefix + info.Name)
	module := strings.TrimSuffix(info.Name, "weight")
	scaled := slices.ContainsFunc([]string{info.Name + "_scale", info.Name + "_scale_inv", info.Name + ".absmax", module + "scales", module + "SCB"},
		func(name string) bool {
			_, found := file.Lookup(name)
			return found
		})
	_, cols := info.Matrix()
	switch {
	case !info.DType.IsFloat() || info.DType == safetensors.F64:
		return fmt.Sprintf("it is %s, and only F32, F16 and BF16 are pruned", info.DType)
	case info.Elements() == 0:
		return "it is empty"
	case masked:
		return ""
	case partName.MatchString(info.Name) || scaled:
		return "it is a scale, a factor or another part of a weight, so its sizes do not tell what matters"
	case cols == 1 || len(info.Shape) > 2 && int64(slices.Max(info.Shape)) == info.Elements():
		return "it is a vector"
	}
	return ""
}

// addGuessed lists a matrix, or notes that it is a tied copy of an earlier one.
func (m *Model) addGuessed(info safetensors.Info) error {
	x := matrix{Info: info}
	numbered := blockName.FindStringIndex(info.Name)
	head := headName.FindStringIndex(info.Name)
	if _, masked := m.Weights.Lookup(nn.MaskPrefix + info.Name); !masked && bufferName.MatchString(info.Name) {
		x.role = buffer
	} else if tableName.MatchString(info.Name) || head != nil && (numbered == nil || head[0] < numbered[0]) {
		x.role = outside
	}
	for i, earlier := range m.matrices {
		if x.role == buffer || earlier.role == buffer {
			continue
		}
		if tied, err := sameTensor(m.Weights, earlier.Info, info); err != nil {
			return err
		} else if tied {
			m.matrices[i].copies, m.matrices[i].role = append(earlier.copies, info.Name), max(earlier.role, x.role)
			return nil
		}
	}
	m.matrices = append(m.matrices, x)
	return nil
}

// guessAxes finds which axis of each tensor is its layer's input.
//
// PyTorch stores a matrix as [out, in] and a convolution as [out, in, …]. Flax and Keras name theirs "kernel", and
// store […, in, out]. So do GPT-2 and its kin, under the name "weight": there the length of a bias tells, and a
// square matrix goes with the others of its file.
func guessAxes(file *safetensors.File, matrices []matrix) {
	evidence := func(x matrix) (outFirst, inFirst bool) {
		if len(x.Shape) != 2 || x.Shape[0] == x.Shape[1] || x.role != block {
			return false, false
		}
		bias, _ := file.Lookup(strings.TrimSuffix(x.Name, "weight") + "bias")
		fused := strings.HasSuffix(x.Name, "c_attn.weight") && x.Shape[1] == 3*x.Shape[0]
		return slices.Equal(bias.Shape, x.Shape[:1]), slices.Equal(bias.Shape, x.Shape[1:]) || fused
	}
	var anyOutFirst, anyInFirst bool
	for _, x := range matrices {
		outFirst, inFirst := evidence(x)
		anyOutFirst, anyInFirst = anyOutFirst || outFirst, anyInFirst || inFirst
	}
	for i, x := range matrices {
		last := len(x.Shape) - 1
		switch outFirst, inFirst := evidence(x); {
		case strings.HasSuffix(x.Name, "kernel"):
			matrices[i].input, matrices[i].output = last-1, last
		case last == 2 && !strings.Contains(strings.ToLower(x.Name), "conv"): // perhaps a stack of experts' matrices
			matrices[i].input = unknownAxis
		case last > 1 || outFirst || x.role != block || !anyInFirst:
			matrices[i].input = 1
		case inFirst || !anyOutFirst:
			matrices[i].input, matrices[i].output = 0, 1
		default:
			matrices[i].input = unknownAxis
		}
	}
}
