package train

import (
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/train/dist/ranks"
)

// broadcastCheckpoint gives every rank the checkpoint that rank 0 has chosen, if it has one. A rank that does not see
// the same file is sent a copy, so machines need share no directory. The caller must close the result, even
// beside an error.
func (c *coordinator) broadcastCheckpoint(dir string, stored *archive.File, own error) (*archive.File, error) {
	type choice struct {
		Step  int
		State string // a digest
	}
	digest := func(file *archive.File) string { return fmt.Sprintf("%x", sha256.Sum256(file.Run)) }
	if c.world.Size() == 1 {
		return stored, own
	}
	var chosen choice
	if stored != nil && own == nil {
		chosen = choice{stored.Model.Step, digest(stored)}
	}
	chosen, err := fromLeader(c, chosen, own)
	if err != nil || chosen.State == "" {
		return stored, err
	}
	if !c.leads() {
		stored, _ = archive.Open(rundir.CheckpointPath(dir, chosen.Step))
		if stored != nil && digest(stored) != chosen.State {
			stored, own = nil, stored.Close()
		}
	}
	have, err := ranks.Share(c.world, stored != nil, own)
	lacking := mismatchedRanks(have, func(has bool) bool { return has })
	if err != nil || lacking == nil {
		return stored, err
	}
	c.notice("sending the checkpoint to %s, where that file is not to be seen", c.world.Names(lacking))
	return c.send(stored)
}

// send copies rank 0's checkpoint to the ranks that have none.
func (c *coordinator) send(stored *archive.File) (*archive.File, error) {
	var own error
	var file *os.File
	switch {
	case c.leads():
		file, own = os.Open(stored.Path)
	case stored == nil:
		file, own = os.CreateTemp("", temporaryName)
	}
	err := c.world.BroadcastFile(file, own)
	switch {
	case file == nil:
	case c.leads():
		own = file.Close()
	default:
		stored, own = reopen(file, err)
	}
	if err != nil {
		return stored, err
	}
	return stored, c.agree(own)
}
