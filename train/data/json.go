package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
)

// A jsonReader reads records one at a time, so that an array may have any size.
type jsonReader struct {
	in      *input
	text    *lines.Reader
	decoder *json.Decoder
	fields  []field
	keys    []string // of each field, once a record has shown them
	count   int
}

// readJSON reads records that follow one another, as in JSON Lines, or that are the elements of an array.
func readJSON(in *input, fields []field, yield func(record) bool) error {
	first := strings.TrimSpace(in.firstLine())
	text := in.lines().InParts()
	defer func() { _ = text.Close() }()
	r := jsonReader{in: in, text: text, decoder: json.NewDecoder(text), fields: fields, keys: make([]string, len(fields))}
	r.decoder.UseNumber()
	inArray := strings.HasPrefix(first, "[")
	for depth := 0; ; {
		if more := r.decoder.More(); more && inArray == (depth > 0) {
			next, err := r.next(inArray)
			if err != nil || !yield(next) {
				return err
			}
			continue
		}
		token, err := r.decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && first == "":
			return fault.Input("%s is empty", in.name)
		case errors.Is(err, io.EOF) && depth == 0:
			return nil
		case err != nil:
			return r.invalid(err, text.Number())
		case token == json.Delim('['):
			depth++
		case token == json.Delim(']'):
			depth--
		default:
			return text.Errorf("more JSON follows the array")
		}
	}
}

// next reads a record. Its line is the first if records follow one another, and the last in an array, where the
// decoder's look ahead stops at the comma before it.
func (r *jsonReader) next(inArray bool) (record, error) {
	line := r.text.Number()
	var value any
	err := r.decoder.Decode(&value)
	r.count++
	if inArray {
		line = r.text.Number()
	}
	if err != nil {
		return record{}, r.invalid(err, line)
	}
	values, err := r.values(value)
	if err != nil && inArray {
		return record{}, r.in.errorAt(line, "element %d: %w", r.count, err)
	} else if err != nil {
		return record{}, r.in.errorAt(line, "%w", err)
	}
	return record{values, line}, nil
}

func (r *jsonReader) invalid(err error, line int) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the text ends too soon")
	}
	return cmp.Or(r.text.Err(), r.in.errorAt(line, "not valid JSON: %w", err))
}

// values takes the fields from an object. A record may also be a bare text, or an array with a value for each field.
func (r *jsonReader) values(value any) ([]string, error) {
	members, named := []any{value}, slices.ContainsFunc(r.fields, func(f field) bool { return f.given != "" })
	switch value := value.(type) {
	case map[string]any:
		var err error
		if members, err = r.members(value); err != nil {
			return nil, err
		}
		named = false
	case []any:
		members = value
	}
	if named || len(members) != len(r.fields) {
		return nil, errors.New("the record is not a JSON object")
	}
	values := make([]string, len(members))
	for i, member := range members {
		switch member.(type) {
		case nil:
			continue
		case json.Number, bool:
			if r.fields[i].numeric {
				member = fmt.Sprint(member)
			}
		}
		var isText bool
		if values[i], isText = member.(string); !isText {
			return nil, fmt.Errorf("the value of %q is not a string", cmp.Or(r.keys[i], r.fields[i].role))
		}
	}
	return values, nil
}

// members finds the fields in an object or, as Hugging Face's data sets have them, in its "translation".
func (r *jsonReader) members(object map[string]any) ([]any, error) {
	if inner, nested := object["translation"].(map[string]any); nested && r.fields[0].role == sourceName {
		object = inner
	}
	members := make([]any, len(r.fields))
	for i, f := range r.fields {
		if _, found := object[r.keys[i]]; !found || r.keys[i] == "" {
			// Two languages are not enough: the order of keys says nothing about the direction.
			keys := slices.Sorted(maps.Keys(object))
			index := f.find(keys)
			if index < 0 {
				return nil, f.missing("key", keys)
			}
			r.keys[i] = keys[index]
		}
		members[i] = object[r.keys[i]]
	}
	return members, nil
}
