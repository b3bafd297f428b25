package data

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// jsonParser reads one object a line, with the two sides in the object itself or, as in Hugging
// Face's data sets, in its "translation".
type jsonParser struct{ fields }

func (p *jsonParser) parse(line string) (source, target string, err error) {
	object, err := parseObject(line)
	if err != nil {
		return "", "", err
	}
	if inner, nested := object["translation"].(map[string]any); nested {
		object = inner
	}
	if p.fields == (fields{}) {
		// Two languages are not enough: the order of keys says nothing about the direction.
		keys := slices.Sorted(maps.Keys(object))
		usual, found := usualFields(keys)
		if !found {
			return "", "", fmt.Errorf("the keys %s do not say which side is the source; name the source and target fields", list(keys))
		}
		p.fields = usual
	}
	if source, err = sentence(object, p.source); err != nil {
		return "", "", err
	}
	target, err = sentence(object, p.target)
	return source, target, err
}

func parseObject(line string) (object map[string]any, err error) {
	if err := json.Unmarshal([]byte(strings.TrimSpace(line)), &object); err != nil {
		return nil, fmt.Errorf("not JSON Lines, which has one whole object on each line: %w", err)
	}
	return object, nil
}

// sentence takes null for a blank.
func sentence(object map[string]any, key string) (string, error) {
	value, found := object[key]
	if !found {
		return "", fmt.Errorf("no key %q among %s", key, list(slices.Sorted(maps.Keys(object))))
	}
	text, isText := value.(string)
	if !isText && value != nil {
		return "", fmt.Errorf("the value of %q is not a string", key)
	}
	return text, nil
}
