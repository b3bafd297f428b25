// Package download fetches files over HTTP, through the proxy that the environment names. A file
// appears at its destination only when it is whole and as expected.
package download

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const mostRedirects = 10

// patience is how long a server may send nothing. Tests shorten it.
var patience = 5 * time.Minute

// A File is something to fetch.
type File struct {
	URL    string
	SHA256 string // in hexadecimal; empty if unknown
	Size   int64  // 0 if unknown
	// Token is sent as a bearer token, and only to the scheme, host and port of URL.
	Token string
	// Check, if set, also judges the content, at a temporary path, before it takes its name.
	Check func(path string) error
}

// A StatusError is a server's refusal.
type StatusError struct {
	URL    string
	Code   int
	Header http.Header
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s: the server answers %d %s", e.URL, e.Code, http.StatusText(e.Code))
}

// Fetch writes f to path, and makes the directory if need be. A file that is there already and has
// f's SHA-256 is kept, with no request. After an error, path is as it was.
func Fetch(ctx context.Context, f File, path string) error {
	if f.SHA256 != "" && f.verify(path) == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if err := f.copyTo(ctx, pending); err != nil {
		return err
	}
	if err := f.verify(pending.Name()); err != nil {
		return fmt.Errorf("%s is not the expected file, and was not kept: %w", shown(f.URL), err)
	}
	return pending.CloseAtomicallyReplace()
}

func (f File) copyTo(ctx context.Context, out io.Writer) error {
	ctx, watchdog, stop := watch(ctx)
	defer stop()
	response, err := f.request(ctx, http.MethodGet, true)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	var body io.Reader = response.Body
	if f.Size > 0 {
		body = io.LimitReader(body, f.Size+1)
	}
	if _, err := io.Copy(io.MultiWriter(out, watchdog), body); err != nil {
		return fmt.Errorf("downloading %s: %w", shown(f.URL), err)
	}
	return nil
}

// Head returns the headers with which f's own server answers. It follows no redirect to another.
func Head(ctx context.Context, f File) (*http.Response, error) {
	ctx, _, stop := watch(ctx)
	defer stop()
	response, err := f.request(ctx, http.MethodHead, false)
	if err != nil {
		return nil, err
	}
	return response, response.Body.Close()
}

func (f File) request(ctx context.Context, method string, mayLeave bool) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, f.URL, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	request.Header.Set("Accept-Encoding", "identity") // or a .gz file might arrive expanded
	request.Header.Set("User-Agent", "espalier")
	if f.Token != "" {
		request.Header.Set("Authorization", "Bearer "+f.Token)
	}
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) >= mostRedirects {
			return fmt.Errorf("more than %d redirects", mostRedirects)
		}
		// net/http would let the token go on to a subdomain or another port.
		if next.URL.Scheme != request.URL.Scheme || next.URL.Host != request.URL.Host {
			next.Header.Del("Authorization")
			if !mayLeave {
				return http.ErrUseLastResponse
			}
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		// The error's own URL may be a signed one, from a redirect.
		return nil, fmt.Errorf("cannot reach %s: %w", shown(f.URL), errors.Unwrap(err))
	}
	if redirected := response.StatusCode/100 == 3; response.StatusCode != http.StatusOK && (mayLeave || !redirected) {
		return nil, errors.Join(&StatusError{shown(f.URL), response.StatusCode, response.Header}, response.Body.Close())
	}
	return response, nil
}

func (f File) verify(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	switch sum := hex.EncodeToString(hash.Sum(nil)); {
	case err != nil:
		return err
	case f.Size > 0 && size > f.Size:
		return fmt.Errorf("it has more than %d bytes", f.Size)
	case size < f.Size:
		return fmt.Errorf("it has %d bytes, not %d", size, f.Size)
	case f.SHA256 != "" && !strings.EqualFold(sum, f.SHA256):
		return fmt.Errorf("its SHA-256 is %s, not %s", sum, f.SHA256)
	case f.Check != nil:
		return f.Check(path)
	}
	return nil
}

// shown hides the password in an address.
func shown(address string) string {
	if parsed, err := url.Parse(address); err == nil {
		return parsed.Redacted()
	}
	return address
}

// A watchdog ends a request unless it is written to now and then.
type watchdog struct{ timer *time.Timer }

func (w watchdog) Write(data []byte) (int, error) {
	w.timer.Reset(patience)
	return len(data), nil
}

func watch(ctx context.Context) (_ context.Context, _ watchdog, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	silent := fmt.Errorf("the server sent nothing for %v", patience)
	timer := time.AfterFunc(patience, func() { cancel(silent) })
	return ctx, watchdog{timer}, func() {
		timer.Stop()
		cancel(nil)
	}
}
