// Package lines reads text a line at a time, however it was saved: plain or compressed with gzip,
// zstd, xz or bzip2, in UTF-8 with or without a byte order mark, or in UTF-16 with one.
//
// Only LF ends a line, and a CR before it is dropped. The last line needs no LF.
package lines

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
)

// MaxBytes is the limit on the length of a line, in UTF-8 and without its line end.
const MaxBytes = 8 << 20

const (
	bufferBytes = 64 << 10
	utf8Mark    = "\uFEFF"
)

// Reader is used like a bufio.Scanner. Its errors come from fault.Input, and name the file and line.
type Reader struct {
	name    string
	source  io.Reader
	closers []io.Closer
	scanner *bufio.Scanner
	line    []byte
	number  int
	err     error

	inParts, continues bool // see InParts
	hasLF              bool
	unread             []byte // what Read has yet to give of the current line
}

// NewReader reads source, and calls it name in errors. It hands over each line as soon as the
// line is complete, so it suits a terminal or a pipe. Close does not close source.
func NewReader(source io.Reader, name string) *Reader { return &Reader{name: name, source: source} }

// Open reads the file at path.
func Open(path string) (*Reader, error) {
	file, err := OpenFile(path)
	if err != nil {
		return nil, err
	}
	return &Reader{name: path, source: file, closers: []io.Closer{file}}, nil
}

// OpenFile is os.Open for a path that the user gave as a text file.
func OpenFile(path string) (*os.File, error) {
	if path == "" {
		return nil, fault.Input("the path of a text file is empty")
	}
	if status, err := os.Stat(path); err == nil && status.IsDir() {
		return nil, fault.Input("%s is a directory, not a text file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Input("%w", err)
	}
	return file, nil
}

// ReadFile returns all the lines of the file at path.
func ReadFile(path string) ([]string, error) {
	reader, err := Open(path)
	if err != nil {
		return nil, err
	}
	return reader.all()
}

// ReadAll returns all the lines of source, which it calls name in errors.
func ReadAll(source io.Reader, name string) ([]string, error) { return NewReader(source, name).all() }

func (r *Reader) all() ([]string, error) {
	var all []string
	for r.Scan() {
		all = append(all, r.Text())
	}
	if err := errors.Join(r.Err(), r.Close()); err != nil {
		return nil, err
	}
	if len(all) == 1 {
		if err := CheckOnlyLine(r.name, all[0]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// CheckOnlyLine refuses a text that passes for one line because its lines end in CR alone.
func CheckOnlyLine(name, line string) error {
	if strings.Contains(strings.TrimSpace(line), "\r") {
		return fault.Input("%s ends its lines with CR alone; save it with LF or CRLF line ends", name)
	}
	return nil
}

// Scan moves to the next line. It returns false at the end, or at the first error.
func (r *Reader) Scan() bool {
	if r.err != nil || r.scanner == nil && !r.start() {
		return false
	}
	newLine := !r.continues
	more := r.scanner.Scan()
	r.line = r.scanner.Bytes()
	if newLine {
		// Joining files with cat leaves a mark at the start of a later line too.
		r.line = bytes.TrimPrefix(r.line, []byte(utf8Mark))
	}
	err := r.scanner.Err()
	if !more && err == nil {
		return false
	}
	if newLine {
		r.number++
	}
	switch {
	case errors.Is(err, bufio.ErrTooLong) || len(r.line) > MaxBytes:
		r.err = r.Errorf("longer than the limit of %s; only LF or CRLF ends a line", units.Bytes(MaxBytes))
	case err != nil:
		r.err = r.unreadable(err)
	case bytes.IndexByte(r.line, 0) >= 0:
		r.err = r.Errorf("a NUL byte, as in a binary file, an archive, UTF-32, or UTF-16 without a byte order mark; save the text as UTF-8")
	case !utf8.Valid(r.line):
		r.err = r.Errorf("not UTF-8 text; convert it, as with iconv -f WINDOWS-1252 -t UTF-8")
	}
	return r.err == nil
}

func (r *Reader) start() bool {
	expanded, err := decompress(r.source)
	if err != nil {
		r.err = r.unreadable(err)
		return false
	}
	r.closers = append(r.closers, expanded)
	r.scanner = bufio.NewScanner(transform.NewReader(expanded, &promptly{Transformer: unicode.BOMOverride(transform.Nop)}))
	r.scanner.Split(r.split)
	r.scanner.Buffer(make([]byte, bufferBytes), MaxBytes+len(utf8Mark+"\r\n"))
	return true
}

// promptly keeps a decoder from waiting for a third byte when a terminal or a pipe has sent a line of one or two.
type promptly struct {
	transform.Transformer
	started bool
}

func (p *promptly) Transform(decoded, encoded []byte, atEOF bool) (written, read int, err error) {
	shortLine := !p.started && len(encoded) < 3 && bytes.IndexByte(encoded, '\n') >= 0
	written, read, err = p.Transformer.Transform(decoded, encoded, atEOF || shortLine)
	p.started = p.started || read > 0
	return written, read, err
}

func (r *Reader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if r.inParts {
		advance, line, err = r.splitPart(data, atEOF)
	} else {
		advance, line, err = bufio.ScanLines(data, atEOF)
	}
	r.hasLF = advance > 0 && data[advance-1] == '\n'
	return advance, line, err
}

// HasLF reports whether an LF followed the current line. The last line of a text may lack one.
func (r *Reader) HasLF() bool { return r.hasLF }

// Read serves a parser in place of Scan. It gives the text as UTF-8 with LF line ends, and never more than one line
// at once, so that Number tells where the parser is.
func (r *Reader) Read(buffer []byte) (int, error) {
	for len(r.unread) == 0 {
		if !r.Scan() {
			return 0, cmp.Or(r.err, io.EOF)
		}
		r.unread = r.line
		if r.hasLF {
			r.unread = append(r.unread, '\n') // onto the line end that the scanner has passed
		}
	}
	count := copy(buffer, r.unread)
	r.unread = r.unread[count:]
	return count, nil
}

func (r *Reader) unreadable(cause error) error {
	return fault.Input("%s is damaged, cut short or unreadable: %w", r.name, cause)
}

// Text is the current line, without its line end.
func (r *Reader) Text() string { return string(r.line) }

// Number is that of the current line, from 1. After the last line it is the number of lines.
func (r *Reader) Number() int { return r.number }

// Err is the error that stopped Scan, or nil at the end of the text.
func (r *Reader) Err() error { return r.err }

// Errorf makes an input error that starts with the file's name and the current line's number.
func (r *Reader) Errorf(format string, args ...any) error {
	return fault.Input("%s, line %d: "+format, append([]any{r.name, r.number}, args...)...)
}

// Close releases the decompressor, and the file if Open opened one.
func (r *Reader) Close() error {
	var err error
	for _, closer := range r.closers {
		if closeErr := closer.Close(); r.err == nil { // a decompressor would repeat the error of Scan
			err = errors.Join(err, closeErr)
		}
	}
	r.closers = nil
	return err
}
