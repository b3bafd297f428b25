package lines

import (
	"bufio"
	"bytes"
	"unicode"
	"unicode/utf8"
)

// partBytes is the most that a part of a line holds.
const partBytes = 1 << 20

// InParts lifts the limit on a line's length: Scan then hands over a long line in several parts. A part
// ends after a word and before a space, or if it has no such place, between two characters. InParts
// must be called before the first Scan.
func (r *Reader) InParts() *Reader {
	r.inParts = true
	return r
}

// Continues reports whether the current line goes on in the next part.
func (r *Reader) Continues() bool { return r.continues }

func (r *Reader) splitPart(data []byte, atEOF bool) (advance int, part []byte, err error) {
	// What decides is in the first partBytes, so that the parts do not depend on how the text arrives.
	r.continues = len(data) > partBytes && bytes.IndexByte(data[:partBytes+1], '\n') < 0
	if !r.continues {
		return bufio.ScanLines(data, atEOF)
	}
	end := len(bytes.TrimRightFunc(data[:max(0, bytes.LastIndexByte(data[:partBytes], ' '))], unicode.IsSpace))
	if end == 0 {
		for end = partBytes; end > partBytes-utf8.UTFMax && !utf8.RuneStart(data[end]); {
			end--
		}
	}
	return end, data[:end], nil
}
