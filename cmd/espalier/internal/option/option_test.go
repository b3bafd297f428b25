package option

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValues(t *testing.T) {
	for _, test := range []struct {
		value    pflag.Value
		accepted map[string]string
		refused  []string
	}{
		{
			Count(new(int), 1), map[string]string{"1": "1", "1e5": "100000", "010": "10"},
			[]string{"0", "-1", "1.5", "NaN", "Inf", "4294967297", "ten", ""},
		},
		{Share(new(float64)), map[string]string{"0": "0", ".9": "0.9"}, []string{"1", "90", "-0.1", "NaN", "90%"}},
		{Positive(new(float64)), map[string]string{"3e-3": "0.003"}, []string{"0", "Inf", "NaN"}},
		{NotNegative(new(float64)), map[string]string{"0": "0"}, []string{"-1", "NaN"}},
		{Choice(new(string), "global", "module"), map[string]string{"module": "module"}, []string{"", "modules"}},
		{
			Bytes(new(int64)),
			map[string]string{"4GiB": "4GiB", "4g": "4GiB", "1.5 GiB": "1536MiB", "1MB": "1000000", "2048": "2KiB", "7B": "7"},
			[]string{"0", "-1GiB", "GiB", "4GiBs", "4iB", "99999999999TiB"},
		},
	} {
		for text, want := range test.accepted {
			require.NoError(t, test.value.Set(text), text)
			assert.Equal(t, want, test.value.String(), text)
		}
		before := test.value.String()
		for _, text := range test.refused {
			assert.Error(t, test.value.Set(text), text)
			assert.Equal(t, before, test.value.String(), text)
		}
	}
}
