package sweep

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMeanSpreadAndShareOfDense(t *testing.T) {
	pruned := Method{0.9, "global", "magnitude"}
	results := Summarize([]*Record{
		{Point: Point{Seed: 1}, Figures: map[string]float64{testBLEU: 30, validBLEU: 1, validLoss: 2}},
		{Point: Point{Seed: 2}, Figures: map[string]float64{testBLEU: 34, validBLEU: 1, validLoss: 2}},
		{Point: Point{pruned, 1}, Prefix: 10},
		{Point: Point{pruned, 1}, Figures: map[string]float64{testBLEU: 24, validBLEU: 1, validLoss: 3}},
		{Point: Point{pruned, 2}, Figures: map[string]float64{testBLEU: 24, validBLEU: 1}}, // Its loss was not finite.
		{Point: Point{pruned, 3}},
	})
	assert.Equal(t, Spread{32, math.Sqrt(8)}, results.Curve[0].Figures[testBLEU])
	assert.Equal(t, []string{"magnitude-global-0.9-seed3"}, results.Unfinished)
	_, rows := results.Table()
	assert.Equal(t, [][]string{
		{"dense", "0%", "2", "2.000", "1.00", "32.00 ± 2.83", "100.0% ± 8.8"},
		{"magnitude, global", "90%", "2", "–", "1.00", "24.00", "75.0%"},
	}, rows)
	assert.Equal(t, []string{"magnitude", "global", "0.9", "2", "", "", "1", "0", "24", "0", "0.75", "0"}, results.curveCSV()[2])
	assert.Equal(t, []string{"dense-seed2", "", "", "0", "2", "2", "1", "34", "1.0625"}, results.runsCSV()[2])
	assert.Equal(t, "test BLEU", results.Quality().Score)
	require.NoError(t, results.write(t.TempDir()))
}

func TestRecordsOfVersion1Open(t *testing.T) {
	records, err := Records("testdata/version-1")
	require.NoError(t, err)
	require.Len(t, records, 2)
	assert.Equal(t, "0.003", records[0].Settings["lr"])
	assert.True(t, records[0].Trained)
	assert.Equal(t, 20, records[1].Prefix)
	assert.InDelta(t, 4.943, Summarize(records).Curve[0].Figures[validLoss].Mean, 1e-3)
}

func TestRecordsThatCannotBeRead(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "dense-seed1"), 0o700))
	for text, cause := range map[string]string{`{"version": 2}`: "has version 2", `{"vers`: "is damaged"} {
		require.NoError(t, os.WriteFile(filepath.Join(root, "dense-seed1", recordName), []byte(text), 0o600))
		_, err := Records(root)
		require.ErrorContains(t, err, cause)
	}
}
