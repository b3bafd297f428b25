package lines

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALineOverTheLimitComesInParts(t *testing.T) {
	spaced, unbroken := strings.Repeat("pear  tree ", MaxBytes/10), strings.Repeat("梨", partBytes)
	reader := NewReader(strings.NewReader(spaced+"\r\n"+unbroken+"\nlast"), "text").InParts()
	var got [3]strings.Builder
	for reader.Scan() {
		part := reader.Text()
		assert.LessOrEqual(t, len(part), partBytes)
		if reader.Number() == 1 && reader.Continues() {
			assert.Contains(t, []string{"pear", "tree"}, part[len(part)-4:])
		}
		got[reader.Number()-1].WriteString(part)
	}
	require.NoError(t, reader.Err())
	for i, want := range []string{spaced, unbroken, "last"} {
		assert.True(t, want == got[i].String(), "line %d", i+1)
	}
}
