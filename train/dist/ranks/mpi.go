//go:build mpi

package ranks

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/espalier/espalier/internal/fault"
)

// WithMPI reports whether this build has MPI.
const WithMPI = true

const (
	// pieceValues bounds one call, and with it the scratch that MPI takes.
	pieceValues = 1 << 18
	// slotBytes takes a length and the few figures of a step in one round. Longer messages need a second.
	slotBytes, lengthBytes = 256, 4
	noteBytes              = 16 << 10

	// Open MPI moves data only during a call, so the transport polls: soon after something has happened, since the
	// next thing is then near, and less often as a wait grows, since it may share a core with the backward pass.
	shortestSleep, longestSleep = 20 * time.Microsecond, time.Millisecond
	longestSpin                 = 500 * time.Microsecond // without a sleep, if the rank has nothing else to do
	notePoll                    = 10 * time.Millisecond
	failureFlush                = 200 * time.Millisecond // for a failure to reach the others
)

// An mpiTransport makes all the process's MPI calls, on a thread of its own, beside the rank's work.
type mpiTransport struct {
	world *World

	mutex  sync.Mutex
	orders []func() // for the thread
	wake   chan struct{}

	// The rest belongs to the thread.
	queue     []*collective
	inboxes   []inbox // by rank
	sends     []*request
	notesAt   time.Time // when they were last polled
	halted    bool
	finalized bool
}

type inbox struct {
	note    []byte
	request *request // nil for this rank, and for one whose messages have failed
}

func joinMPI(launch Launch, timeout time.Duration) (*World, error) {
	m, joined := &mpiTransport{wake: make(chan struct{}, 1)}, make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		err := m.begin(launch, timeout)
		joined <- err
		if err == nil {
			m.serve()
		}
	}()
	limit := max(timeout, DefaultTimeout)
	select {
	case err := <-joined:
		return m.world, err
	case <-time.After(limit):
		return nil, fmt.Errorf("the %d ranks of %s have not all started after %v", launch.Size, launch.Launcher, limit)
	}
}

func (m *mpiTransport) begin(launch Launch, timeout time.Duration) error {
	rank, size, err := mpiBegin()
	if err != nil {
		return err
	}
	if size != launch.Size {
		return errors.Join(fault.Input("%s started %d ranks, but MPI knows of %d: use `srun --mpi=pmix`, or the mpirun of the MPI "+
			"that this program was built with; if they are meant to be separate runs, set %s=1",
			launch.Launcher, launch.Size, size, aloneVariable), mpiEnd())
	}
	m.world, m.inboxes = newWorld(rank, size, timeout), make([]inbox, size)
	m.world.transport = m
	for other := range size {
		if other != rank {
			note := make([]byte, noteBytes)
			m.inboxes[other] = inbox{note, startReceive(note, other)}
		}
	}
	return nil
}

// order has the thread do something, between two polls.
func (m *mpiTransport) order(work func()) (done chan struct{}) {
	done = make(chan struct{})
	m.mutex.Lock()
	m.orders = append(m.orders, func() {
		work()
		close(done)
	})
	m.mutex.Unlock()
	select {
	case m.wake <- struct{}{}:
	default:
	}
	return done
}

// await waits for an order, but not for ever: MPI itself may be stuck.
func (m *mpiTransport) await(done chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(max(m.world.timeout, time.Minute)):
		return false
	}
}

func (m *mpiTransport) runOrders() {
	m.mutex.Lock()
	orders := m.orders
	m.orders = nil
	m.mutex.Unlock()
	for _, work := range orders {
		if !m.finalized {
			work()
		}
	}
}

func (m *mpiTransport) serve() {
	idle := time.NewTicker(notePoll)
	defer idle.Stop()
	for m.runOrders(); !m.finalized; m.runOrders() {
		switch {
		case m.halted:
			<-m.wake
		case len(m.queue) > 0:
			c := m.queue[0]
			m.queue = m.queue[1:]
			if m.run(c) {
				close(c.done)
			}
		default:
			m.pollNotes()
			select {
			case <-m.wake:
			case <-idle.C:
			}
		}
	}
}

// run makes one collective, and reports whether that went well.
func (m *mpiTransport) run(c *collective) bool {
	switch {
	case len(c.copied) > 0:
		return inPieces(m, c.copied, pieceValues*valueBytes, func(piece []byte) *request { return startBroadcast(piece, c.owner) })
	case len(c.values) == 0:
		return m.gather(c)
	case c.toAll:
		return inPieces(m, c.values, pieceValues, startSum)
	}
	return inPieces(m, c.values, pieceValues, func(piece []float32) *request { return startReduce(piece, c.owner, m.world.rank) })
}

func inPieces[T any](m *mpiTransport, data []T, size int, start func(piece []T) *request) bool {
	for piece := range slices.Chunk(data, size) {
		if !m.wait(start(piece)) {
			return false
		}
		m.world.pulse()
	}
	return true
}

func (m *mpiTransport) gather(c *collective) bool {
	message := append(binary.LittleEndian.AppendUint32(nil, uint32(len(c.mine))), c.mine...)
	for slot := slotBytes; ; {
		all := make([]byte, slot*m.world.size)
		copy(all[slot*m.world.rank:][:slot], message)
		if !m.wait(startGather(all, slot)) {
			return false
		}
		longest := 0
		for theirs := range slices.Chunk(all, slot) {
			end := lengthBytes + int(binary.LittleEndian.Uint32(theirs))
			longest, c.all = max(longest, end), append(c.all, theirs[lengthBytes:min(end, slot)])
		}
		if longest <= slot {
			return true
		}
		slot, c.all = longest, nil
	}
}

// wait polls a request until it has ended or the transport is halted. After a fault, only notes go on.
func (m *mpiTransport) wait(r *request) bool {
	const calls = 16
	for start := time.Now(); !r.ended(calls); {
		m.runOrders()
		if m.halted {
			return false
		}
		m.pollNotes()
		if waited := time.Since(start); waited > longestSpin || !m.world.waiting() {
			sleep(min(max(waited/8, shortestSleep), longestSleep))
		}
	}
	if r.err == nil {
		m.pollNotes()
		return true
	}
	m.world.suspect(r.err)
	for m.runOrders(); !m.halted; m.runOrders() {
		m.pollNotes()
		sleep(notePoll)
	}
	return false
}

// waiting reports whether the rank is blocked on a collective.
func (w *World) waiting() (blocked bool) {
	w.change(func(s *status) { blocked = s.Waiting })
	return blocked
}

// pollNotes takes in the notes that have come, unless it did so a moment ago. A rank whose messages fail is
// thereby silent, which is how it comes to be named.
func (m *mpiTransport) pollNotes() {
	if time.Since(m.notesAt) < notePoll/2 {
		return
	}
	m.notesAt = time.Now()
	for rank := range m.inboxes {
		for box := &m.inboxes[rank]; box.request != nil && box.request.ended(1); {
			if box.request.err != nil {
				box.request = nil
				break
			}
			note, _, _ := bytes.Cut(box.note, []byte{0})
			m.world.receive(rank, note)
			box.request = startReceive(box.note, rank)
		}
	}
	m.pollSends()
}

func (m *mpiTransport) pollSends() {
	m.sends = slices.DeleteFunc(m.sends, func(r *request) bool { return r.ended(1) })
}

func (m *mpiTransport) flush(limit time.Duration) {
	for start := time.Now(); len(m.sends) > 0 && time.Since(start) < limit; sleep(longestSleep) {
		m.pollSends()
	}
}

func (m *mpiTransport) start(c *collective) { m.order(func() { m.queue = append(m.queue, c) }) }

func (m *mpiTransport) post(note []byte) {
	m.order(func() {
		note := append(note, 0)
		for rank, box := range m.inboxes {
			if box.request != nil && !m.halted {
				m.sends = append(m.sends, startSend(note, rank))
			}
		}
	})
}

func (m *mpiTransport) halt() {
	m.await(m.order(func() {
		m.flush(failureFlush)
		m.halted = true
	}))
}

func (m *mpiTransport) finish() error {
	var errs []error
	if !m.await(m.order(func() {
		m.flush(m.world.timeout)
		for _, box := range m.inboxes {
			if box.request != nil {
				errs = append(errs, box.request.cancel())
			}
		}
		errs, m.finalized = append(errs, mpiEnd()), true
	})) {
		return errors.New("every rank has finished, but MPI does not end")
	}
	return errors.Join(errs...)
}

func (m *mpiTransport) kill(status int) { m.await(m.order(func() { mpiAbort(status) })) }

// pulse notes that something has moved.
func (w *World) pulse() { w.change(func(s *status) { s.Pulses++ }) }
