// Package grammar generates a translation task: simple English, into an invented language that no
// word-for-word table can produce.
//
// In that language the verb comes last, after its negation, and agrees with the subject in number. An
// adjective follows its noun. Both take an ending for the noun's gender, number and case, and so does
// the article. A phrase of place comes straight after the subject, with its preposition at its end.
//
//	the old cats do not see a bird in the garden
//	les gatos vekos lem hortom en unan avan ne vident
package grammar

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// A Pair is a sentence and its translation.
type Pair struct{ Source, Target string }

// Generate returns count pairs, all different. The same seed gives the same pairs.
func Generate(seed uint64, count int) []Pair {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	pairs, seen := make([]Pair, 0, count), map[string]bool{}
	for len(pairs) < count {
		if pair := g.sentence().pair(); !seen[pair.Source] {
			seen[pair.Source] = true
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

type phrase struct {
	noun             noun
	adjective        word // optional
	plural, definite bool
}

type sentence struct {
	subject, object, place phrase
	verb                   word
	preposition            word // optional, and without it there is no place
	negated                bool
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices []T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) phrase(nouns []noun) phrase {
	p := phrase{noun: pick(g, nouns), plural: g.oneIn(2), definite: !g.oneIn(3)}
	if g.oneIn(2) {
		p.adjective = pick(g, adjectives)
	}
	return p
}

func (g generator) sentence() sentence {
	s := sentence{subject: g.phrase(creatures), verb: pick(g, verbs), object: g.phrase(creatures), negated: g.oneIn(4)}
	if g.oneIn(2) {
		s.preposition, s.place = pick(g, prepositions), g.phrase(places)
	}
	return s
}

func (s sentence) pair() Pair {
	verb, ending := s.verb.english+"s", "et"
	switch {
	case s.negated && s.subject.plural:
		verb = "do not " + s.verb.english
	case s.negated:
		verb = "does not " + s.verb.english
	case s.subject.plural:
		verb = s.verb.english
	}
	if s.subject.plural {
		ending = "ent"
	}
	source, target := []string{s.subject.english(), verb, s.object.english()}, []string{s.subject.foreign(subjectCase)}
	if s.preposition != (word{}) {
		source = append(source, s.preposition.english, s.place.english())
		target = append(target, s.place.foreign(placeCase), s.preposition.stem)
	}
	target = append(target, s.object.foreign(objectCase))
	if s.negated {
		target = append(target, "ne")
	}
	return Pair{join(source...), join(append(target, s.verb.stem+ending)...)}
}

func (p phrase) english() string {
	article, name := "a", p.noun.english
	if p.plural {
		article, name = "some", name+"s"
	}
	rest := join(p.adjective.english, name)
	if p.definite {
		article = "the"
	} else if !p.plural && strings.ContainsAny(rest[:1], "aeiou") {
		article = "an"
	}
	return join(article, rest)
}

func (p phrase) foreign(role grammaticalCase) string {
	ending := endings[role].singular
	if p.plural {
		ending = endings[role].plural
	}
	vowel, article, adjective := "o", "uno", ""
	if p.definite {
		article = "le"
	}
	if p.noun.feminine {
		vowel, article = "a", article[:len(article)-1]+"a"
	}
	if p.adjective != (word{}) {
		adjective = p.adjective.stem + vowel + ending
	}
	return join(article+ending, p.noun.stem+vowel+ending, adjective)
}

func join(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}
