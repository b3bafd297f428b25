package show

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTextStaysText(t *testing.T) {
	const name = "größe\x1b[2J\r\u202e\n%d"
	var line, grid strings.Builder
	Line(&line, "%s", name)
	assert.Equal(t, `größe\x1b[2J\r\u202e`+"\n%d\n", line.String())

	Table(&grid, []string{"name", ">count"}, [][]string{{name, Count(1234567)}, {"b", "1"}})
	assert.Contains(t, grid.String(), `│ größe\x1b[2J\r\u202e\n%d │ 1,234,567 │`)
	assert.Contains(t, grid.String(), `│         1 │`)
}
