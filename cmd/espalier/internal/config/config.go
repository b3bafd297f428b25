// Package config reads settings from a TOML file. A key outside any table is the name of a flag; a
// table holds the fields of a struct. In every name, "_" and "-" are the same.
package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/nearest"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
)

// Flag is the flag that names the file, and so the only one that the file cannot set.
const Flag = "config"

// A File is a parsed config file. The zero value sets nothing.
type File struct {
	path   string
	values map[string]any
	lines  map[string]int // by dotted key
	prefix string         // of the keys in values, if they are a table's
}

// Load reads the file at path. An empty path gives the zero File.
func Load(path string) (File, error) {
	if path == "" {
		return File{}, nil
	}
	all, err := lines.ReadFile(path)
	if err != nil {
		return File{}, err
	}
	text := []byte(strings.Join(all, "\n"))
	file := File{path: path}
	if err := toml.Unmarshal(text, &file.values); err != nil {
		if syntax := new(toml.DecodeError); errors.As(err, &syntax) {
			line, _ := syntax.Position()
			return File{}, fault.Input("%s, line %d: %w", path, line, err)
		}
		return File{}, fault.Input("%s: %w", path, err)
	}
	file.lines = keyLines(text)
	return file, nil
}

// Apply sets each flag that the file names and the command line did not. It leaves the named tables to
// [File.Decode], and refuses any other key.
func (f File) Apply(flags *pflag.FlagSet, tables ...string) error {
	known := slices.Clone(tables)
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != Flag && flag.Name != "help" {
			known = append(known, flag.Name)
		}
	})
	return f.eachKey(f.prefix, f.values, known, func(name string, value any) error {
		_, isTable := value.(map[string]any)
		switch wantTable := slices.Contains(tables, name); {
		case wantTable && !isTable:
			return fmt.Errorf("it must be a table, under the line [%s]", name)
		case isTable && !wantTable:
			return errors.New("it must be a value, not a table")
		case isTable || flags.Changed(name):
			return nil
		}
		return setFlag(flags.Lookup(name), value)
	})
}

func setFlag(flag *pflag.Flag, value any) error {
	values, isList := value.([]any)
	if _, takesList := flag.Value.(pflag.SliceValue); isList && !takesList {
		return errors.New("it must be one value, not a list")
	}
	if !isList {
		values = []any{value}
	}
	for _, value := range values {
		if err := flag.Value.Set(fmt.Sprint(value)); err != nil {
			return err
		}
	}
	flag.Changed = true
	return nil
}

// Has reports whether the file has the table.
func (f File) Has(table string) bool { return f.values[table] != nil }

// Table returns a table as a file of its own, for one whose keys are flags too.
func (f File) Table(name string) File {
	f.values, _ = f.values[name].(map[string]any)
	f.prefix += name + "."
	return f
}

// Values returns what the file sets, by dotted key, with "_" for "-".
func (f File) Values() map[string]string {
	all := map[string]string{}
	for key, value := range f.values {
		all[strings.ReplaceAll(f.prefix+key, "-", "_")] = fmt.Sprint(value)
	}
	return all
}

// Excerpt returns the text of a file that holds only a table. Its keys keep their lines, so that an
// error in it can be found in the original.
func (f File) Excerpt(name string) (string, error) {
	table, text := f.Table(name), ""
	for _, key := range f.inOrder(table.prefix, table.values) {
		line, err := toml.Marshal(map[string]any{key: table.values[key]})
		if err != nil {
			return "", err
		}
		text += strings.Repeat("\n", max(0, f.lines[table.prefix+key]-1-strings.Count(text, "\n"))) + table.prefix + string(line)
	}
	return text, nil
}

// Decode sets the fields of the struct at target that a table names, by their toml tags.
func (f File) Decode(table string, target any) error {
	var known []string
	for field := range reflect.TypeOf(target).Elem().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" {
			known = append(known, name)
		}
	}
	values, _ := f.values[table].(map[string]any)
	return f.eachKey(table+".", values, known, func(name string, value any) error {
		// One key at a time, so that an error has a line.
		text, err := toml.Marshal(map[string]any{name: value})
		if err != nil {
			return err
		}
		return toml.NewDecoder(strings.NewReader(string(text))).DisallowUnknownFields().Decode(target)
	})
}

// eachKey calls use for the keys of a table in the file's order, with each name as known spells it.
func (f File) eachKey(prefix string, values map[string]any, known []string, use func(name string, value any) error) error {
	plain := strings.NewReplacer("_", "-").Replace
	seen := map[int]string{}
	for _, key := range f.inOrder(prefix, values) {
		where := fmt.Sprintf("%s, line %d", f.path, f.lines[prefix+key])
		index := slices.IndexFunc(known, func(name string) bool { return plain(name) == plain(key) })
		if index < 0 {
			return fault.Input("%s: there is no setting %q%s", where, prefix+key, nearest.Hint(key, known))
		}
		if other, twice := seen[index]; twice {
			return fault.Input("%s: %s is already set, as %s", where, prefix+key, other)
		}
		seen[index] = key
		if err := use(known[index], values[key]); err != nil {
			return fault.Input("%s: %s cannot be %v: %w", where, prefix+key, values[key], err)
		}
	}
	return nil
}

func (f File) inOrder(prefix string, values map[string]any) []string {
	keys := slices.Sorted(maps.Keys(values))
	slices.SortStableFunc(keys, func(a, b string) int { return f.lines[prefix+a] - f.lines[prefix+b] })
	return keys
}
