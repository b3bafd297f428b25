package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
)

// flagValues are the flags that have been set, as a command line would give them.
type flagValues map[string][]string

func valuesOf(flags *pflag.FlagSet) flagValues {
	all := flagValues{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if list, isList := flag.Value.(pflag.SliceValue); flag.Changed && isList {
			all[flag.Name] = list.GetSlice()
		} else if flag.Changed {
			all[flag.Name] = []string{flag.Value.String()}
		}
	})
	return all
}

func (v flagValues) get(name string) string { return strings.Join(v[name], ",") }

// with returns v, overruled by other. That also unsets a flag for which other has an alternative.
func (v flagValues) with(other flagValues) flagValues {
	alternatives := [][2]string{{"steps", "epochs"}}
	for _, axis := range sweepAxes {
		alternatives = append(alternatives, [2]string{axis.list, axis.single})
	}
	merged := flagValues{}
	maps.Copy(merged, v)
	for _, pair := range alternatives {
		if other[pair[0]] != nil || other[pair[1]] != nil {
			merged = merged.without(pair[:]...)
		}
	}
	// Text that is given in one form takes the place of that in any other.
	for _, prefix := range []string{"", "valid-"} {
		if other[prefix+"corpus"] != nil {
			merged = merged.without(prefix+"src", prefix+"tgt")
		} else if other[prefix+"src"] != nil || other[prefix+"tgt"] != nil {
			merged = merged.without(prefix + "corpus")
		}
	}
	maps.Copy(merged, other)
	return merged
}

func (v flagValues) without(names ...string) flagValues {
	rest := maps.Clone(v)
	maps.DeleteFunc(rest, func(name string, _ []string) bool { return slices.Contains(names, name) })
	return rest
}

func (v flagValues) only(names ...string) flagValues {
	chosen := maps.Clone(v)
	maps.DeleteFunc(chosen, func(name string, _ []string) bool { return !slices.Contains(names, name) })
	return chosen
}

func (v flagValues) arguments() []string {
	all := []string{}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		for _, value := range v[name] {
			all = append(all, "--"+name+"="+value)
		}
	}
	return all
}

func flagNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// withFile returns the flags that were typed over those that a file sets.
func withFile(flags *pflag.FlagSet, file config.File, tables ...string) (flagValues, error) {
	typed := valuesOf(flags)
	err := file.Apply(flags, tables...)
	return valuesOf(flags).with(typed), err
}
