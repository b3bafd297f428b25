package nn_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// A classifier is one linear layer, whose bias has the mean of p − target as its gradient.
type classifier struct {
	set    nn.Parameters
	layer  nn.Linear
	logits nn.Output
	noise  float64
}

func newClassifier(name string, classes int, noise float64) *classifier {
	c := &classifier{noise: noise}
	c.layer = nn.NewLinear(&c.set, name, width, classes)
	return c
}

func (c *classifier) loss(g *nn.Graph) *nn.Loss {
	x := nn.Dropout(g.Values("features", width), c.noise)
	c.logits = c.layer.Apply(x).Output()
	return c.layer.CrossEntropy(x, g.Tokens("tags"), 0)
}

func (c *classifier) predictions(t *testing.T) (rows [][classes]float64) {
	logits, err := c.logits.Read()
	require.NoError(t, err)
	rows = make([][classes]float64, logits.Shape()[0])
	for r := range rows {
		var sum float64
		for class := range classes {
			rows[r][class] = math.Exp(float64(logits.Float32s()[r*classes+class]))
			sum += rows[r][class]
		}
		for class := range classes {
			rows[r][class] /= sum
		}
	}
	return rows
}

// drawn returns a file with a model's starting weights.
func drawn(t *testing.T, dev kernels.Device, set *nn.Parameters) *safetensors.File {
	s := nn.NewSession(dev, set, nn.Options{Seed: 5})
	require.NoError(t, s.Start())
	tensors, err := s.ModelTensors()
	require.NoError(t, err)
	var data bytes.Buffer
	require.NoError(t, safetensors.Write(&data, nil, tensors))
	require.NoError(t, s.Close())
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, os.WriteFile(path, data.Bytes(), 0o600))
	file, err := safetensors.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return file
}

func TestDistillingMixesTheTeachersPredictionsIntoTheTargets(t *testing.T) {
	const share = 0.3
	dev, batch := testbed.Open(t, "cpu", kernels.FP32), tagged(700, 3, 500) // several chunks
	student, teacher := newClassifier("student", classes, 0), newClassifier("teacher", classes, 0.9)
	s := nn.NewSession(dev, &student.set, nn.Options{Optimizer: nn.SGD{}, Teacher: &teacher.set, Debug: true})
	plain := s.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch)})
	g := graphFor(s, batch)
	g.Distill(teacher.loss, share)
	loss := student.loss(g)
	g.Backward(loss)
	teacher.loss(plain)
	require.NoError(t, s.Start())
	defer func() { require.NoError(t, s.Close()) }()

	require.ErrorContains(t, g.Run(batch), "LoadTeacher has not been called")
	require.NoError(t, s.LoadTeacher(drawn(t, dev, &teacher.set)))
	require.NoError(t, plain.Run(batch))
	q := teacher.predictions(t)
	require.NoError(t, g.Run(batch))
	p := student.predictions(t)

	var want [classes]float64
	var nll float64
	row := 0
	for _, example := range batch {
		for _, tag := range example.Tokens["tags"] {
			for class := range classes {
				want[class] += (p[row][class] - share*q[row][class]) / float64(len(p))
			}
			want[tag] -= (1 - share) / float64(len(p))
			nll -= math.Log(p[row][tag])
			row++
		}
	}
	got, err := s.Gradient(student.layer.Bias)
	require.NoError(t, err)
	assert.InDeltaSlice(t, want[:], got.Float32s(), 1e-5)
	total, err := loss.Take().Wait()
	require.NoError(t, err)
	assert.InEpsilon(t, nll, total.Loss, 1e-4, "the loss is that of the labels")
	tensors, err := s.StateTensors()
	require.NoError(t, err)
	for _, saved := range tensors {
		assert.NotContains(t, saved.Name, "teacher")
	}

	require.NoError(t, s.Close())
	require.NoError(t, s.Start())
	require.ErrorContains(t, g.Run(batch), "LoadTeacher has not been called", "closing has freed the teacher")
}

func TestATeacherMustPredictTheSameClasses(t *testing.T) {
	student, teacher := newClassifier("student", classes, 0), newClassifier("teacher", classes+1, 0)
	s := nn.NewSession(testbed.Open(t, "cpu", kernels.FP32), &student.set, nn.Options{Optimizer: nn.SGD{}, Teacher: &teacher.set})
	g := graphFor(s, tagged(3))
	g.Distill(teacher.loss, 0.5)
	g.Backward(student.loss(g))
	assert.ErrorContains(t, g.Err(), `the teacher predicts 8 classes along "features", but the student 7`)
}
