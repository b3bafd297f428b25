package grammar

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOrderAndAgreement(t *testing.T) {
	s := sentence{
		subject: phrase{noun: creatures[0], adjective: adjectives[0], plural: true, definite: true},
		object:  phrase{noun: creatures[6]}, place: phrase{noun: places[0], definite: true},
		verb: verbs[0], preposition: prepositions[0], negated: true,
	}
	assert.Equal(t, Pair{"the old cats do not see a bird in the garden", "les gatos vekos lem hortom en unan avan ne vident"}, s.pair())
	s = sentence{subject: phrase{noun: creatures[8]}, object: s.subject, verb: verbs[1]}
	assert.Equal(t, Pair{"an owl hears the old cats", "una ulula lens gatons vekons audet"}, s.pair())
}

func TestPairsAreDistinctAndRepeat(t *testing.T) {
	pairs, sources := Generate(1, 5000), map[string]bool{}
	for _, pair := range pairs {
		sources[pair.Source] = true
	}
	assert.Len(t, sources, 5000)
	assert.Equal(t, pairs, Generate(1, 5000))
	assert.NotEqual(t, pairs, Generate(2, 5000))
}
