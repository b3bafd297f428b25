// Package runlog reads a run's metrics.jsonl, even while the run writes it.
package runlog

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/lines"
)

// Name is the name of the file in a run's directory.
const Name = "metrics.jsonl"

// A Line has the numbers of one line, by key. A null is NaN.
type Line map[string]float64

// A Log is a run's metrics.
type Log struct {
	Lines []Line
	// Unread numbers the lines that are no JSON object with a step, such as one that a kill cut short.
	Unread []int
}

// Read reads the log of the run in dir.
func Read(dir string) (Log, error) {
	texts, err := lines.ReadFile(filepath.Join(dir, Name))
	var log Log
	for i, text := range texts {
		if line, ok := parse(text); ok {
			log.Lines = append(log.Lines, line)
		} else if strings.TrimSpace(text) != "" {
			log.Unread = append(log.Unread, i+1)
		}
	}
	return log, err
}

func parse(text string) (Line, bool) {
	var members map[string]any
	if json.Unmarshal([]byte(text), &members) != nil {
		return nil, false
	}
	line := Line{}
	for key, member := range members {
		if number, ok := member.(float64); ok {
			line[key] = number
		} else if member == nil && key != "step" {
			line[key] = math.NaN()
		}
	}
	_, ok := line["step"]
	return line, ok
}

// Last returns the latest figure that has the key.
func (l Log) Last(key string) (figure float64, found bool) {
	for _, line := range slices.Backward(l.Lines) {
		if figure, found = line[key]; found {
			break
		}
	}
	return figure, found
}
