package manual

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

// setting is what a fragment may take for granted.
const setting = `package fragment

import (
	"context"
	"fmt"
	"log"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/data"
	"github.com/espalier/espalier/train/dist"
	"github.com/espalier/espalier/translate"
)

var (
	ctx     context.Context
	dev     kernels.Device
	model   train.Model
	corpus  *data.Corpus
	config  train.Config
	session *nn.Session
	graph   *nn.Graph
	pruner  *prune.Pruner
	batch   []nn.Example
	steps   int

	set            *nn.Parameters
	g              *nn.Graph
	source, target nn.Value

	rate    func(step int) float64
)

func _() error {
`

// A compiler checks types against the packages as the go command has built them.
type compiler struct {
	files *token.FileSet
	types.Importer
}

func newCompiler(t *testing.T) compiler {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}",
		"log", "./kernels/device", "./nn/...", "./prune", "./train/...", "./translate")
	list.Dir = root
	output, err := list.Output()
	require.NoError(t, err)
	built := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		built[name] = path
	}
	files := token.NewFileSet()
	return compiler{files, importer.ForCompiler(files, "gc", func(name string) (io.ReadCloser, error) { return os.Open(built[name]) })}
}

// faults compiles a whole program, or else statements, which may leave things unused.
func (c compiler) faults(code string) (faults []string) {
	whole := strings.HasPrefix(code, "package ")
	if !whole {
		code = setting + strings.ReplaceAll(code, "…", "") + "return nil\n}\n"
	}
	file, err := parser.ParseFile(c.files, "example.go", code, parser.SkipObjectResolution)
	if err != nil {
		return []string{err.Error()}
	}
	unused := regexp.MustCompile(`(declared and|imported (as \w+ )?and) not used`)
	checker := types.Config{Importer: c, Error: func(err error) {
		if whole || !unused.MatchString(err.Error()) {
			faults = append(faults, err.Error())
		}
	}}
	_, _ = checker.Check("example", c.files, []*ast.File{file}, nil) // its faults have been collected
	return faults
}

// isExcerpt reports whether code stands in an example that is compiled. … stands for what is left out.
func isExcerpt(t *testing.T, code string) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	excerpt := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(squeeze(code)), "…", ".*"))
	for _, pattern := range []string{"examples/*/*.go", "*/example*_test.go", "*/*/example*_test.go"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			if excerpt.MatchString(squeeze(string(text))) {
				return true
			}
		}
	}
	return false
}

func TestTheManualsCodeCompiles(t *testing.T) {
	c := newCompiler(t)
	require.NotEmpty(t, c.faults("session.NoSuchMethod()\n"))
	require.False(t, isExcerpt(t, "session.NoSuchMethod()\n"))

	blocks, err := Blocks(root, "go")
	require.NoError(t, err)
	for _, block := range blocks {
		if faults := c.faults(block.Text); len(faults) > 0 {
			assert.True(t, isExcerpt(t, block.Text), "%s is in no example, and does not compile: %q", block.Place, faults)
		}
	}
}
