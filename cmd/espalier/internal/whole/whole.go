// Package whole writes files that appear whole or not at all.
package whole

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/google/renameio/v2"

	"github.com/espalier/espalier/internal/fault"
)

// Write puts what write produces at path, in one step. If anything fails, a file that was there stays as
// it was. A path that cannot be written is refused before write is called.
func Write(path string, write func(io.Writer) error) (err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fault.Input("cannot write %s: it exists, and is not a plain file", path)
	}
	out, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if cause := new(os.PathError); errors.As(err, &cause) {
		// Its own path is that of the temporary file, which the user never named.
		return fault.Input("cannot write %s: %w", path, cause.Err)
	} else if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, out.Cleanup()) }()
	if err := write(out); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}
