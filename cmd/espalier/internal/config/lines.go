package config

import "github.com/pelletier/go-toml/v2/unstable"

// keyLines finds the line on which each dotted key of a valid document first appears.
func keyLines(text []byte) map[string]int {
	found := map[string]int{}
	var parser unstable.Parser
	parser.Reset(text)

	var visit func(prefix string, node *unstable.Node) string
	visit = func(prefix string, node *unstable.Node) string {
		for parts := node.Key(); parts.Next(); prefix += "." {
			if prefix += string(parts.Node().Data); found[prefix] == 0 {
				found[prefix] = parser.Shape(parts.Node().Raw).Start.Line
			}
		}
		if node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable {
			for members := node.Value().Children(); members.Next(); {
				visit(prefix, members.Node())
			}
		}
		return prefix
	}

	table := ""
	for parser.NextExpression() {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			visit(table, node)
		} else {
			table = visit("", node)
		}
	}
	return found
}
