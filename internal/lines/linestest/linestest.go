// Package linestest saves text in the ways that package lines reads, for tests.
package linestest

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"
	"golang.org/x/text/encoding/unicode"
)

// Variants returns, by name, files that hold the same lines as text, which must end in LF.
func Variants(t testing.TB, text string) map[string][]byte {
	t.Helper()
	utf16 := func(order unicode.Endianness, text string) []byte {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
		require.NoError(t, err)
		return encoded
	}
	compress := func(data []byte, open func(io.Writer) (io.WriteCloser, error)) []byte {
		var buffer bytes.Buffer
		writer, err := open(&buffer)
		require.NoError(t, err)
		_, err = writer.Write(data)
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		return buffer.Bytes()
	}
	openGzip := func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil }
	plain, crlf := []byte(text), strings.ReplaceAll(text, "\n", "\r\n")
	return map[string][]byte{
		"plain":             plain,
		"CRLF":              []byte(crlf),
		"no final newline":  []byte(strings.TrimSuffix(text, "\n")),
		"UTF-8 with a mark": []byte("\uFEFF" + text),
		"UTF-16LE":          utf16(unicode.LittleEndian, crlf),
		"UTF-16BE":          utf16(unicode.BigEndian, text),
		"gzip":              compress(plain, openGzip),
		"gzip of UTF-16":    compress(utf16(unicode.LittleEndian, crlf), openGzip),
		"zstd":              compress(plain, func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) }),
		"xz":                compress(plain, func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) }),
	}
}
