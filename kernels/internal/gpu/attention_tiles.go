package gpu

import "slices"

const (
	stripRows = 16
	// longestShort is the most own positions of a sequence that goes to shortTile where there is a long one.
	longestShort = 256
	// dropoutWidth is the one width for which the kernels are compiled with dropout. The families that train with it
	// have heads no wider.
	dropoutWidth = 64
)

// stripWidths are those for which the kernels are compiled. A head is padded to the next.
var stripWidths = []int{16, 32, 64, 96, 128}

// An attentionTile is the shape of a block on tensor cores, as attention_stream.cuh describes it.
type attentionTile struct{ warps, ownStrips, stageStrips int }

var shortTile = attentionTile{4, 1, 4}

func (c chip) attendsOnTensorCores(headWidth int) bool {
	return c.tensorCores() && c.version >= turingVersion && headWidth%8 == 0 && headWidth <= slices.Max(stripWidths)
}

func stripWidth(headWidth int) int {
	at, _ := slices.BinarySearch(stripWidths, headWidth)
	return stripWidths[at]
}

// longTile returns a tile of 128 positions, which halves the loads from global memory. Two strips a warp
// also halve those from shared memory, so they are taken where the registers hold their sums. A
// multiprocessor must have room for eight warps. Narrow heads get none, as exponentials set their pace.
func (c chip) longTile(headWidth int, kind passKind) (attentionTile, bool) {
	var tiles []attentionTile
	switch width := stripWidth(headWidth); {
	case width < 64:
	case kind == forwardPass && width == 64:
		tiles = []attentionTile{{4, 2, 4}}
	case kind == forwardPass || width == 64:
		tiles = []attentionTile{{4, 2, 2}, {8, 1, 4}}
	case width == 96:
		tiles = []attentionTile{{8, 1, 4}}
	default:
		tiles = []attentionTile{{8, 1, 2}}
	}
	reserved := c.reservedSharedBytes()
	for _, tile := range tiles {
		if 8/tile.warps*(c.tileLaunch(tile, headWidth, kind).shared+reserved) <= c.sharedBytes+reserved {
			return tile, true
		}
	}
	return attentionTile{}, false
}

func (c chip) tileLaunch(tile attentionTile, headWidth int, kind passKind) launch {
	source, ownMatrices, buffers := "attention_grad.cu", 2, 1+oneIf(c.version >= ampereVersion)
	if kind == forwardPass {
		source, ownMatrices = "attention.cu", 1
	}
	width, strips := stripWidth(headWidth), ownMatrices*tile.warps*tile.ownStrips+buffers*2*tile.stageStrips
	return launch{
		source: source, block: dim{x: tile.warps * warpSize}, shared: strips * stripRows * width * 2,
		defines: defines{"HEAD_WIDTH": width, "WARPS": tile.warps, "OWN_STRIPS": tile.ownStrips, "STAGE_STRIPS": tile.stageStrips},
	}
}

// tasks is how many a sequence of this many own positions is cut into.
func (t attentionTile) tasks(length, heads int) int {
	headWarps := t.warps
	if t == shortTile {
		headWarps = min(ceilPowerOfTwo(ceilDiv(length, stripRows)), t.warps)
	}
	return ceilDiv(heads*headWarps, t.warps) * ceilDiv(length, t.warps*t.ownStrips*stripRows)
}
