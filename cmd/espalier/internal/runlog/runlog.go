// Package runlog reads a run's metrics.jsonl, even while the run writes it.
package runlog

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/rundir"
)

// Name is the name of the file in a run's directory.
const Name = rundir.LogName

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
	// A crash can leave zeros or other bytes in the file. They spoil a line, where package lines would refuse them all.
	stored, err := os.ReadFile(filepath.Join(dir, Name))
	if err == nil {
		stored, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), stored)
	}
	if err != nil {
		return Log{}, fault.Input("%w", err)
	}
	var log Log
	for i, text := range strings.Split(string(stored), "\n") {
		if line, ok := parse(text); ok {
			log.Lines = append(log.Lines, line)
		} else if strings.TrimSpace(text) != "" {
			log.Unread = append(log.Unread, i+1)
		}
	}
	return log, nil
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
	step, ok := line["step"]
	return line, ok && step >= 0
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
