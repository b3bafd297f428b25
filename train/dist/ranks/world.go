package ranks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/espalier/espalier/internal/fabric"
	"github.com/espalier/espalier/internal/fault"
)

// The bounds of a world's timeout.
const (
	DefaultTimeout = 2 * time.Minute
	leastTimeout   = 100 * time.Millisecond
	mostTimeout    = 1000 * time.Hour
)

// A transport carries one rank's messages. It tells its world of notes by receive, and of its own faults by suspect.
type transport interface {
	// start queues a collective, and does not wait.
	start(*collective)
	// post sends a note to every other rank, and does not wait.
	post(note []byte)
	// halt gives up the collectives. Once it returns, the transport leaves their memory alone.
	halt()
	// finish ends a transport whose ranks have all left.
	finish() error
	// kill has the launcher, if there is one, end every rank.
	kill(status int)
}

// A collective sums values over the ranks in place; or fills copied with the owner's; or, if there is neither,
// gathers every rank's bytes.
type collective struct {
	values []float32
	toAll  bool // whether every rank gets their sums, and not only the owner
	copied []byte
	owner  int
	mine   []byte
	all    [][]byte
	done   chan struct{}
}

// A World is one rank's end of a run. Collectives and Close belong to one goroutine; the rest may be
// called from any. Rank, Size, Doing, Abort and [Share] take a nil World for a rank on its own.
type World struct {
	rank, size int
	timeout    time.Duration
	transport  transport // nil for a rank on its own

	failure context.Context // ends with the cause once the transport has halted
	fail    context.CancelCauseFunc
	failing sync.Once
	gone    chan struct{} // closed when every rank has left

	mutex    sync.Mutex
	machines []machine
	monitor  monitor
	links    map[fabric.Link]bool
}

func newWorld(rank, size int, timeout time.Duration) *World {
	w := &World{
		rank: rank, size: size, timeout: timeout, gone: make(chan struct{}), links: map[fabric.Link]bool{},
		machines: make([]machine, size), monitor: monitor{self: rank, timeout: timeout, peers: make([]peer, size)},
	}
	w.failure, w.fail = context.WithCancelCause(context.Background())
	return w
}

func checkTimeout(timeout time.Duration) (time.Duration, error) {
	if timeout = cmp.Or(timeout, DefaultTimeout); timeout < leastTimeout || timeout > mostTimeout {
		return 0, fault.Input("the ranks' timeout is %v, but must be from %v to %v", timeout, leastTimeout, mostTimeout)
	}
	return timeout, nil
}

// Join meets the other processes of the launcher that started this one. Without a launcher, the world has
// one rank. A timeout of 0 means [DefaultTimeout].
func Join(timeout time.Duration) (*World, error) {
	timeout, err := checkTimeout(timeout)
	if err != nil {
		return nil, err
	}
	launch := Launched()
	if launch.Size == 1 {
		return newWorld(0, 1, timeout), nil
	}
	w, err := joinMPI(launch, timeout)
	if err != nil {
		return nil, err
	}
	go w.heartbeats()
	machines, err := Share(w, thisMachine(), nil)
	if err != nil {
		return nil, err
	}
	w.change(func(*status) { w.machines = machines })
	return w, nil
}

// Rank returns this rank's number, from 0.
func (w *World) Rank() int {
	if w == nil {
		return 0
	}
	return w.rank
}

// Size returns the number of ranks.
func (w *World) Size() int {
	if w == nil {
		return 1
	}
	return w.size
}

// change edits what this rank's next heartbeat will say.
func (w *World) change(edit func(*status)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	edit(&w.monitor.peers[w.rank].status)
}

// An Activity is what a rank is doing, in words that follow "while".
type Activity string

// Stepping is the one activity in which a rank may keep the others waiting for no more than the timeout.
// Any other has patienceFactor times that.
const Stepping Activity = "making a step"

// Doing says what this rank is busy with, until done is called.
func (w *World) Doing(activity Activity) (done func()) {
	if w.Size() == 1 {
		return func() {}
	}
	var before Activity
	w.change(func(s *status) { before, s.Doing, s.Pulses = s.Doing, activity, s.Pulses+1 })
	return func() { w.change(func(s *status) { s.Doing, s.Pulses = before, s.Pulses+1 }) }
}

// enter counts a collective, unless the world has ended.
func (w *World) enter() (err error) {
	w.change(func(s *status) {
		if s.Left {
			err = errors.New("this rank has left the others: its world is closed")
		} else {
			s.Calls++
		}
	})
	return cmp.Or(w.Err(), err)
}

func (w *World) await(c *collective) error {
	w.change(func(s *status) { s.Waiting = true })
	defer w.change(func(s *status) { s.Waiting, s.Pulses = false, s.Pulses+1 })
	select {
	case <-c.done:
		return nil
	case <-w.Failed():
		return w.Err()
	}
}

// gather returns every rank's bytes, in the order of the ranks. They must not be changed.
func (w *World) gather(mine []byte) ([][]byte, error) {
	c := &collective{mine: mine}
	if err := w.run(c); err != nil {
		return nil, err
	}
	return c.all, nil
}

func (w *World) run(c *collective) error {
	if err := w.enter(); err != nil {
		return err
	}
	c.done = make(chan struct{})
	w.transport.start(c)
	return w.await(c)
}

// Failed is closed when the world has failed. No sum then touches its memory again.
func (w *World) Failed() <-chan struct{} { return w.failure.Done() }

// Err returns nil, or the [*Failure] that has ended the world.
func (w *World) Err() error { return context.Cause(w.failure) }

// Abort ends the world on every rank, for an error that the others cannot be told in turn. It returns
// the world's failure. That wraps the cause, unless this was a mere effect of a lost rank.
func (w *World) Abort(cause error) error {
	if w.Size() == 1 {
		return cause
	}
	w.suspect(cause)
	select {
	case <-w.Failed():
	case <-w.gone:
		return cause
	}
	var failure *Failure
	errors.As(w.Err(), &failure)
	if failure.FoundBy != w.rank || len(failure.Lost) > 0 {
		return failure
	}
	return &agreedError{failure.Text, []error{cause, failure}}
}

// Kill has the launcher end every rank of a failed world, even one that is stopped, with an exit status.
// It may not return.
func (w *World) Kill(status int) {
	if w.transport != nil {
		w.transport.kill(status)
	}
}

// Close leaves the world, and waits until the other ranks have. If one of them still needs this rank, or
// is lost meanwhile, that is the error. A world that has failed already closes at once, without one.
func (w *World) Close() error { return w.Leave(nil) }

// Leave is Close with a reason, if there is one, for the ranks that still need this one.
func (w *World) Leave(reason error) error {
	var before bool
	w.change(func(s *status) {
		before, s.Left = s.Left, true
		if reason != nil && !before {
			s.Why = fmt.Sprintf(": %.*s", mostCharacters, reason)
		}
	})
	if before || w.size == 1 || w.Err() != nil {
		return nil
	}
	w.beat(0)
	select {
	case <-w.gone:
		return w.transport.finish()
	case <-w.Failed():
		return w.Err()
	}
}

// Name returns the words for a rank in a message.
func (w *World) Name(rank int) string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.name(rank)
}

func (w *World) name(rank int) string {
	if m := w.machines[rank]; m.Process != 0 {
		return fmt.Sprintf("rank %d (%s, process %d)", rank, m.Host, m.Process)
	}
	return fmt.Sprintf("rank %d", rank)
}
