package grammar

type word struct{ english, stem string }

type noun struct {
	word
	feminine bool
}

type grammaticalCase int

const (
	subjectCase grammaticalCase = iota
	objectCase
	placeCase
)

var endings = map[grammaticalCase]struct{ singular, plural string }{
	subjectCase: {"", "s"}, objectCase: {"n", "ns"}, placeCase: {"m", "ms"},
}

var creatures = []noun{
	{word{"cat", "gat"}, false}, {word{"dog", "kan"}, false}, {word{"horse", "kaval"}, false},
	{word{"king", "reg"}, false}, {word{"farmer", "agrar"}, false}, {word{"bear", "urs"}, false},
	{word{"bird", "av"}, true}, {word{"goat", "kapr"}, true}, {word{"owl", "ulul"}, true},
	{word{"girl", "puel"}, true}, {word{"poet", "bard"}, true}, {word{"frog", "ran"}, true},
}

var places = []noun{
	{word{"garden", "hort"}, false}, {word{"field", "kamp"}, false}, {word{"tower", "tur"}, false},
	{word{"house", "kas"}, true}, {word{"forest", "silv"}, true}, {word{"village", "vil"}, true},
}

var adjectives = []word{
	{"old", "vek"}, {"small", "parv"}, {"big", "magn"}, {"white", "alb"}, {"dark", "fusk"}, {"quiet", "tak"},
}

var verbs = []word{
	{"see", "vid"}, {"hear", "aud"}, {"follow", "sek"}, {"help", "juv"},
	{"find", "trov"}, {"love", "am"}, {"feed", "nutr"}, {"greet", "salut"},
}

var prepositions = []word{{"in", "en"}, {"near", "apud"}, {"behind", "post"}}
