package nn_test

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/nn"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const width, classes = 8, 7

// tagged returns examples of the given lengths, each with "words", "features" and "tags" along it.
func tagged(lengths ...int) []nn.Example {
	random := rand.New(rand.NewPCG(3, 4))
	var batch []nn.Example
	for id, length := range lengths {
		words, tags, features := make([]int32, length), make([]int32, length), make([]float32, length*width)
		for i := range words {
			words[i], tags[i] = random.Int32N(classes), random.Int32N(classes)
		}
		for i := range features {
			features[i] = float32(random.NormFloat64())
		}
		batch = append(batch, nn.Example{
			ID: int64(id), Tokens: map[string][]int32{"words": words, "tags": tags},
			Values: map[string]tensor.Tensor{"features": matrix(length, width, features)},
		})
	}
	return batch
}

func matrix(rows, cols int, backing any) *tensor.Dense {
	return tensor.New(tensor.WithShape(rows, cols), tensor.WithBacking(backing))
}

func graphFor(s *nn.Session, batch []nn.Example) *nn.Graph {
	return s.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch), Training: true})
}

// A tagger is the least model that has an embedding, a hidden layer and a tied output.
type tagger struct {
	set    nn.Parameters
	embed  nn.Embedding
	hidden nn.Linear
}

func newTagger() *tagger {
	m := &tagger{}
	m.embed, m.hidden = nn.NewEmbedding(&m.set, "embed", classes, width), nn.NewLinear(&m.set, "hidden", width, width)
	return m
}

// record adds the tagger's training graph to s.
func (m *tagger) record(s *nn.Session, batch []nn.Example) (*nn.Graph, *nn.Loss) {
	g := graphFor(s, batch)
	x := g.Layer("middle", func() nn.Value { return m.hidden.ApplyReLU(m.embed.Apply(g.Tokens("words"))) })
	loss := nn.Linear{Weight: m.embed.Table}.CrossEntropy(x, g.Tokens("tags"), 0.1)
	g.Backward(loss)
	return g, loss
}
