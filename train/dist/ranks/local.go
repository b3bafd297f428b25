package ranks

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/espalier/espalier/internal/fault"
)

// mostLocal is more ranks than any one machine has devices for.
const mostLocal = 1024

// Local returns the worlds of ranks that are goroutines of this process. They need no MPI.
func Local(size int, timeout time.Duration) ([]*World, error) {
	timeout, err := checkTimeout(timeout)
	if err != nil {
		return nil, err
	}
	if size < 1 || size > mostLocal {
		return nil, fault.Input("the number of ranks is %d, but must be from 1 to %d", size, mostLocal)
	}
	h := &hub{queues: make([][]*collective, size)}
	for rank := range size {
		h.worlds = append(h.worlds, newWorld(rank, size, timeout))
	}
	if size > 1 {
		for rank, w := range h.worlds {
			w.transport = &localTransport{hub: h, rank: rank}
		}
		for _, w := range h.worlds {
			go w.heartbeats()
		}
	}
	return h.worlds, nil
}

// A hub carries out the collectives of the ranks in one process.
type hub struct {
	worlds []*World

	mutex  sync.Mutex
	queues [][]*collective

	working sync.Mutex
	halted  bool
}

// A localTransport is a rank's transport to a hub.
type localTransport struct {
	*hub
	rank int

	outbox  sync.Mutex
	notes   [][]byte
	sending sync.Mutex
}

func (s *localTransport) start(c *collective) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.queues[s.rank] = append(s.queues[s.rank], c)
	go s.work()
}

// post hands the note over on another goroutine, since the sender holds its own world's mutex.
func (s *localTransport) post(note []byte) {
	s.outbox.Lock()
	defer s.outbox.Unlock()
	s.notes = append(s.notes, note)
	go s.deliver()
}

func (s *localTransport) deliver() {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.outbox.Lock()
	note := s.notes[0]
	s.notes = s.notes[1:]
	s.outbox.Unlock()
	for rank, w := range s.worlds {
		if rank != s.rank {
			w.receive(s.rank, note)
		}
	}
}

func (h *hub) halt() {
	h.working.Lock()
	defer h.working.Unlock()
	h.halted = true
}

func (*hub) finish() error { return nil }
func (*hub) kill(int)      {}

// take returns each rank's oldest collective, if all have one.
func (h *hub) take() (parts []*collective) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if slices.ContainsFunc(h.queues, func(queue []*collective) bool { return len(queue) == 0 }) {
		return nil
	}
	for rank, queue := range h.queues {
		parts, h.queues[rank] = append(parts, queue[0]), queue[1:]
	}
	return parts
}

func (h *hub) work() {
	h.working.Lock()
	defer h.working.Unlock()
	parts := h.take()
	if parts == nil || h.halted {
		return
	}
	all := make([][]byte, len(parts))
	for rank, part := range parts {
		all[rank] = slices.Clone(part.mine)
		if part.String() != parts[0].String() {
			h.halted = true
			h.worlds[rank].suspect(fmt.Errorf("it %v where rank 0 %v", part, parts[0]))
			return
		}
	}
	add(parts)
	for _, part := range parts {
		part.all = all
		copy(part.copied, parts[part.owner].copied)
	}
	for _, part := range parts {
		close(part.done)
	}
}

// String says all of a collective that the ranks must agree on.
func (c *collective) String() string {
	switch {
	case len(c.copied) > 0:
		return fmt.Sprintf("copies %d bytes from rank %d", len(c.copied), c.owner)
	case c.toAll:
		return fmt.Sprintf("sums %d values for all", len(c.values))
	case len(c.values) > 0:
		return fmt.Sprintf("sums %d values for rank %d", len(c.values), c.owner)
	}
	return "shares a message"
}

// add sums in the order of the ranks, a piece at a time that stays in the cache.
func add(parts []*collective) {
	const piece = 4096
	var scratch [piece]float32
	for first := 0; first < len(parts[0].values); first += piece {
		sums := scratch[:copy(scratch[:], parts[0].values[first:])]
		for _, part := range parts[1:] {
			for i, value := range part.values[first:][:len(sums)] {
				sums[i] += value
			}
		}
		for rank, part := range parts {
			if part.toAll || rank == part.owner {
				copy(part.values[first:], sums)
			}
		}
	}
}
