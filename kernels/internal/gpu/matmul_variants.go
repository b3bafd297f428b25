package gpu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/espalier/espalier/kernels"
)

// A variant is one way to compute matrix products: a row of the table.
type variant struct {
	*method
	tile    productShape // a block's part of the result, and the depth that it loads at once
	stages  int          // tiles in shared memory at once
	threads int
	// rate is the multiply-adds that a multiprocessor does in a cycle, estimated from the share of
	// shared-memory loads in the inner loop. It has not been measured, and serves only to rank. On tensor
	// cores it is for a chip whose peak is usualTensorRate.
	rate float64
}

// A method is a kernel, and what its variants have in common. Each function may be nil.
type method struct {
	name    string
	source  string
	operand kernels.DType
	form    form // of the packed weights
	// before, unless it is zero, is the first compute capability that it is not for, and oldest the first that it is.
	oldest, before int
	tensorCores    bool // whether they bound its rate
	// wholeSums is set if two blocks cannot share a sum.
	wholeSums bool
	// mostRows, unless it is zero, bounds the rows of the batch.
	mostRows int
	// runsOn and suits narrow the chips and the products that a variant is for.
	runsOn func(c chip) bool
	suits  func(v variant, pr product) bool
	// shared is the dynamic shared memory of a block.
	shared func(v variant) int
	// cost replaces [schedule.denseCost].
	cost func(c chip, s schedule, pr product) (blocks int, cycles float64)
	// launch replaces [schedule.launchOf]. Split sums are joined for it.
	launch func(p *plan, s schedule, pr product)
}

const usualTensorRate, plainSkinnyRate = 1024, 30

var (
	mmaMethod    = &method{name: "mma", source: "matmul_mma.cu", operand: kernels.BFloat16, oldest: ampereVersion, tensorCores: true, shared: stagedBytes}
	plainMethod  = &method{name: "plain", source: "matmul_plain.cu", operand: kernels.Float32}
	plainBF16    = &method{name: "plain_bf16", source: plainMethod.source, operand: kernels.BFloat16, oldest: voltaVersion, before: ampereVersion}
	mmaOnTiles   = onTiles(*mmaMethod)
	plainVariant = variant{plainMethod, productShape{64, 64, 16}, 2, 256, 40}
)

// variants lists those with the same method, rows and columns from the deepest down: a chip uses the
// first of them that it can hold twice, so that one block computes while another stores its results.
var variants = slices.Concat(
	halfVariants, inFP16(halfVariants), prefetchVariants("mma_turing", turingVersion, ampereVersion),
	prefetchVariants("mma_volta", voltaVersion, turingVersion), fallbackVariants, floatVariants,
)

// halfVariants serve both 16-bit types.
var halfVariants = []variant{
	{mmaMethod, productShape{128, 128, 64}, 3, 128, 1000},
	{mmaMethod, productShape{128, 128, 32}, 4, 128, 950},
	{mmaMethod, productShape{128, 128, 32}, 3, 128, 900},
	{mmaMethod, productShape{64, 64, 64}, 3, 128, 600},
	{mmaOnTiles, productShape{128, 64, 64}, 3, 128, 750},
	{mmaOnTiles, productShape{64, 64, 64}, 3, 128, 600},
	{twoOfFourMethod("two_of_four", nil), productShape{128, 128, 64}, 3, 128, 1600},
	{twoOfFourMethod("two_of_four_lone", chip.hasLittleShared), productShape{128, 128, 64}, 3, 256, 1400},
	{skinnyMethod("skinny_bf16", kernels.BFloat16), productShape{16, 16, 256}, 1, 256, 128},
	{rowsMethod("rows_bf16", kernels.BFloat16, false), productShape{128, 256, 64}, 1, 512, 14},
	{rowsMethod("sampled_bf16", kernels.BFloat16, true), productShape{128, 128, 32}, 1, 512, 10},
	{hopperMethod, productShape{256, 128, 64}, 4, 384, 1650},
	{hopperMethod, productShape{128, 128, 64}, 6, 384, 1500},
	{hopperTwoOfFour, productShape{128, 256, 64}, 5, 384, 2400},
}

// prefetchVariants are for the tensor cores before sm_80.
func prefetchVariants(name string, oldest, before int) []variant {
	m := &method{
		name: name, source: "matmul_prefetch.cu", operand: kernels.Float16, oldest: oldest, before: before,
		tensorCores: true, shared: stagedBytes,
	}
	tiles := onTiles(*m)
	return []variant{
		{m, productShape{128, 128, 32}, 2, 128, 860},
		{m, productShape{64, 64, 32}, 2, 128, 480},
		{tiles, productShape{128, 64, 32}, 2, 128, 640},
		{tiles, productShape{64, 64, 32}, 2, 128, 480},
	}
}

// fallbackVariants compute bf16 before sm_80, for a model whose values do not fit fp16.
var fallbackVariants = []variant{
	{plainBF16, productShape{128, 128, 8}, 2, 256, 58},
	{plainBF16, productShape{64, 64, 16}, 2, 256, 38},
	{onTiles(*plainBF16), productShape{64, 64, 16}, 2, 256, 38},
}

var floatVariants = []variant{
	{plainMethod, productShape{128, 128, 8}, 2, 256, 60},
	plainVariant,
	{onTiles(*plainMethod), productShape{64, 64, 16}, 2, 256, 40},
	{skinnyMethod("skinny", kernels.Float32), productShape{16, 16, 128}, 1, 256, plainSkinnyRate},
	{rowsMethod("rows", kernels.Float32, false), productShape{128, 256, 64}, 1, 512, 14},
	{rowsMethod("sampled", kernels.Float32, true), productShape{128, 128, 32}, 1, 512, 10},
}

// inFP16 returns the variants that the sources of these give when their Half is fp16.
func inFP16(variants []variant) []variant {
	twins, methods := slices.Clone(variants), map[*method]*method{}
	for i, v := range variants {
		if methods[v.method] == nil {
			twin := *v.method
			twin.name, twin.operand = strings.Replace(twin.name, "bf16", "fp16", 1), kernels.Float16
			methods[v.method] = &twin
		}
		twins[i].method = methods[v.method]
	}
	return twins
}

// hasLittleShared tells the chips with about 100 KiB of shared memory from those with 160 or more.
func (c chip) hasLittleShared() bool { return c.sharedBytes < 128<<10 }

func skinnyMethod(name string, operand kernels.DType) *method {
	return &method{
		name: name, source: "matmul_skinny.cu", operand: operand, wholeSums: true, mostRows: 64,
		cost:  costOfSkinny,
		suits: func(_ variant, pr product) bool { return pr.kind == forwardProduct },
	}
}

// costOfSkinny has the rate of float32 where the kernel uses no tensor cores.
func costOfSkinny(c chip, s schedule, pr product) (blocks int, cycles float64) {
	if !c.tensorCores() || c.version < turingVersion {
		s.rate = plainSkinnyRate
	}
	return s.denseCost(pr)
}

// onTiles makes a dense method skip empty tiles.
func onTiles(m method) *method {
	m.name, m.form, m.cost, m.launch = m.name+"_tiles", tilesForm, costOnTiles, launchOnTiles
	m.suits = func(v variant, pr product) bool { return pr.kind != weightGradProduct || v.tile.rows == censusTile }
	return &m
}

// stagedBytes holds both operands' tiles, of 16-bit values.
func stagedBytes(v variant) int { return v.stages * (v.tile.rows + v.tile.cols) * v.tile.depth * 2 }

func (v variant) String() string {
	return fmt.Sprintf("%s_%dx%dx%d_%d", v.name, v.tile.rows, v.tile.cols, v.tile.depth, v.stages)
}

func (v variant) defines(kind productKind) defines {
	return defines{
		"PRODUCT": int(kind), "TILE_ROWS": v.tile.rows, "TILE_COLS": v.tile.cols, "TILE_DEPTH": v.tile.depth,
		"STAGES": v.stages, "THREADS": v.threads, "IS_HALF": oneIf(v.operand.IsHalf()),
	}
}

func (v variant) sharedBytes() int {
	if v.shared == nil {
		return 0
	}
	return v.shared(v)
}

func (v variant) tiles(shape productShape) int {
	return ceilDiv(shape.rows, v.tile.rows) * ceilDiv(shape.cols, v.tile.cols)
}

// computes tells whether the variant can do a product, with its weights as they are packed now.
func (v variant) computes(pr product) bool {
	m := pr.weights
	return (v.form == denseForm || v.form == m.form && forms[v.form].holds(m.census, pr.kind)) &&
		(v.mostRows == 0 || pr.shape.rows <= v.mostRows) && (v.suits == nil || v.suits(v, pr))
}

// canRun tells whether a variant works on the chip at all.
func (c chip) canRun(v variant) bool {
	return v.operand == c.operand && c.version >= v.oldest && (v.before == 0 || c.version < v.before) &&
		v.sharedBytes() <= c.sharedBytes && (v.runsOn == nil || v.runsOn(c))
}

// usableVariants are those among which shape and mask decide. A variant that is meant for certain
// chips may have a multiprocessor to itself.
func (c chip) usableVariants() []variant {
	var usable []variant
	for _, v := range variants {
		taken := slices.ContainsFunc(usable, func(u variant) bool {
			return u.method == v.method && u.tile.rows == v.tile.rows && u.tile.cols == v.tile.cols
		})
		if !taken && c.canRun(v) && (v.runsOn != nil || 2*v.sharedBytes()+c.reservedSharedBytes() <= c.sharedBytes) {
			usable = append(usable, v)
		}
	}
	return usable
}
