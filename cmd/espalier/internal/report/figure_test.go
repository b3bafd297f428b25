package report

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANullBreaksTheLine(t *testing.T) {
	lines := []line{{points: []point{{x: 0, y: 10}, {x: 5, y: 5}, {x: 6, y: math.NaN()}, {x: 10, y: 0}}}}
	drawn := lines[0].draw(stepAxis(10), valueAxis(lines, true))
	assert.Equal(t, "M0 0L50 50M100 100", drawn.Path)
	assert.Len(t, drawn.Readings, 3)
}

func TestADivergedRunDoesNotFlattenTheRest(t *testing.T) {
	y := valueAxis([]line{{points: []point{{y: 2}, {y: 900}}}}, false)
	assert.InDelta(t, 100.0/3, y.at(10), 0.01)
}

func TestThinningKeepsSpikesGapsAndEnds(t *testing.T) {
	points := make([]point, 50_000)
	for i := range points {
		points[i] = point{x: float64(i), y: 1}
	}
	points[1234].y, points[20_001].y, points[40_003].y = 9, -9, math.NaN()
	var kept []float64
	for _, p := range thin(points) {
		kept = append(kept, p.x)
	}
	assert.LessOrEqual(t, len(kept), 402)
	assert.True(t, slices.IsSorted(kept))
	assert.Subset(t, kept, []float64{0, 1234, 20_001, 40_003, 49_999})
}

func TestLayersOfMatrices(t *testing.T) {
	for name, want := range map[string][2]string{
		"embed.weight": {"embed", ""}, "decoder.11.cross.q.weight": {"decoder.11", "cross.q"},
		"0.weight": {"0", ""}, "h.3.mlp.0.weight": {"h.3", "mlp.0"}, "fc1.weight": {"fc1", ""},
	} {
		layer, matrix := splitName(name)
		assert.Equal(t, want, [2]string{layer, matrix})
	}
}
