//go:build cuda

package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fabric"
	"github.com/espalier/espalier/internal/nccl"
	"github.com/espalier/espalier/kernels"
)

const (
	// watchInterval is how often NCCL is asked for errors. A sum that has met one never ends by itself.
	watchInterval = 50 * time.Millisecond
	// abortGrace is how long Close waits for NCCL to let go.
	abortGrace = 20 * time.Second
	floatBytes = 4
)

// sumsGrace is how long Close waits for the last sums.
var sumsGrace = 10 * time.Second

var (
	errLinkClosed = errors.New("the link to the other GPUs is closed")
	errLinkStuck  = errors.New("NCCL does not let go of the GPU; only the end of the process will free it")
)

// A link sums on a stream of its own, which two events tie to the device's.
type link struct {
	device           *device
	rank, size       int
	communicator     *nccl.Communicator
	stream           *cuda.Stream
	produced, summed *cuda.Event

	life    context.Context // its cause is what ended the link
	end     context.CancelCauseFunc
	aborted chan error // gets one result, once life has ended
	closed  bool
	stuck   bool // the abort has not returned
}

var _ fabric.GPU = (*device)(nil)

func (d *device) NewID() (fabric.ID, error) {
	library, err := nccl.Find()
	if err != nil {
		return fabric.ID{}, err
	}
	return library.NewID()
}

func (d *device) Connect(ctx context.Context, id fabric.ID, rank, size int) (fabric.Link, error) {
	if rank < 0 || rank >= size {
		return nil, fmt.Errorf("there is no rank %d among %d", rank, size)
	}
	if d.link != nil && !d.link.closed {
		return nil, errors.New("the device already has a link")
	}
	library, err := nccl.Find()
	if err := cmp.Or(err, d.broken(), context.Cause(ctx)); err != nil {
		return nil, err
	}
	l := &link{device: d, rank: rank, size: size, aborted: make(chan error, 1)}
	l.life, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err = l.open(library, id); err == nil {
		stop := context.AfterFunc(ctx, func() { l.Abort(context.Cause(ctx)) })
		err = l.handshake()
		if !stop() {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		l.Abort(err)
		err = errors.Join(err, l.Close())
		if l.stuck {
			d.link = l
		}
		return nil, fmt.Errorf("connecting cuda:%d as rank %d of %d: %w", d.context.Device().Index, rank, size, translate(err))
	}
	d.link = l
	return l, nil
}

// open makes what the link needs, and leaves a watcher unless it fails.
func (l *link) open(library *nccl.Library, id fabric.ID) (err error) {
	own := l.device.context
	if l.stream, err = own.NewStream(); err != nil {
		return err
	}
	for _, event := range []**cuda.Event{&l.produced, &l.summed} {
		if *event, err = own.NewEvent(); err != nil {
			return err
		}
	}
	// An abort needs a thread on which the GPU is current, and the device's may be waiting for a sum.
	spare, err := cuda.Open(own.Device().Index)
	if err != nil {
		return err
	}
	thread, err := spare.NewStream()
	if err == nil {
		err = thread.Lend(func(unsafe.Pointer) (err error) {
			l.communicator, err = library.Start(id, l.rank, l.size)
			return err
		})
	}
	if err != nil {
		return errors.Join(err, spare.Close())
	}
	go func() {
		l.watch()
		l.aborted <- errors.Join(thread.Lend(func(unsafe.Pointer) error { return l.communicator.Abort() }), spare.Close())
	}()
	return nil
}

// watch returns when the link has ended.
func (l *link) watch() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for l.failure() == nil {
		select {
		case <-ticker.C:
		case <-l.life.Done():
		}
	}
}

// handshake waits for the other ranks, and tries a sum whose answer is known.
func (l *link) handshake() (err error) {
	if err := l.communicator.Settle(); err != nil {
		return l.fail(err)
	}
	memory, err := l.device.context.Alloc(floatBytes)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, memory.Close()) }()
	value, staging := []float32{float32(l.rank + 1)}, l.device.staging
	if err := staging.write(memory.Pointer(), element.Bytes(value)); err != nil {
		return err
	}
	one := nccl.Array{Address: uintptr(memory.Pointer()), Count: 1}
	if err := cmp.Or(l.queue(nccl.AllReduce, one), l.Join(), staging.read(element.Bytes(value), memory.Pointer())(), l.failure()); err != nil {
		return err
	}
	if want := float32(l.size * (l.size + 1) / 2); value[0] != want {
		return fmt.Errorf("a test of NCCL gave the sum %v instead of %v", value[0], want)
	}
	return nil
}

func (l *link) Rank() int { return l.rank }
func (l *link) Size() int { return l.size }

// ncclCollectives has what is done for each range. NCCL's own reduce-scatter and all-gather need one range of one size for
// each rank, which the kept weights are not. On a ring, a rank sends as many bytes either way.
var ncclCollectives = [...]nccl.Collective{
	kernels.AllReduce: nccl.AllReduce, kernels.ReduceScatter: nccl.Reduce, kernels.AllGather: nccl.Broadcast,
}

func (l *link) Start(collective kernels.Collective, values kernels.Buffer, ranges ...kernels.Range) error {
	b, ok := values.(*buffer)
	if !ok || b.device != l.device || !b.isOpen() {
		return errors.New("the values to sum lie in no open buffer of this device")
	}
	if err := fabric.CheckRanges(ranges, b.size, l.size); err != nil {
		return err
	}
	var arrays []nccl.Array
	for _, r := range ranges {
		if r.Count > 0 {
			arrays = append(arrays, nccl.Array{Address: uintptr(b.start()) + uintptr(r.Offset), Count: r.Count, Root: r.Owner})
		}
	}
	return l.queue(ncclCollectives[collective], arrays...)
}

func (l *link) queue(collective nccl.Collective, arrays ...nccl.Array) error {
	if err := l.failure(); err != nil || len(arrays) == 0 {
		return err
	}
	if err := l.follow(l.stream, l.device.stream, l.produced); err != nil {
		return err
	}
	return l.fail(l.stream.Lend(func(stream unsafe.Pointer) error { return l.communicator.Queue(stream, collective, arrays...) }))
}

func (l *link) Join() error {
	if err := l.failure(); err != nil {
		return err
	}
	return l.follow(l.device.stream, l.stream, l.summed)
}

// follow holds one stream's later work until another's present work has ended. A wait is for the event as it
// then stands, so the event can be used again at once.
func (l *link) follow(later, earlier *cuda.Stream, event *cuda.Event) error {
	if err := earlier.Record(event); err != nil {
		return l.fail(err)
	}
	return l.fail(later.After(event))
}

// fail ends the link on an error, since this rank is now out of step, and returns the first cause.
func (l *link) fail(err error) error {
	if err == nil {
		return nil
	}
	l.end(err)
	return context.Cause(l.life)
}

// failure is why the link can no longer be used, if so.
func (l *link) failure() error { return cmp.Or(context.Cause(l.life), l.fail(l.communicator.Err())) }

func (l *link) Err() error {
	if err := l.failure(); !errors.Is(err, errLinkClosed) {
		return err
	}
	return nil
}

func (l *link) Abort(cause error) { l.end(cause) }

func (l *link) Close() (err error) {
	if l.closed {
		return nil
	}
	l.closed = true
	if l.communicator != nil {
		err = errors.Join(l.drain(), l.release())
		if l.stuck {
			return err
		}
	}
	for _, event := range []*cuda.Event{l.produced, l.summed} {
		if event != nil {
			err = errors.Join(err, event.Close())
		}
	}
	if l.stream != nil {
		err = errors.Join(err, l.stream.Close())
	}
	return err
}

// drain gives the last sums a while to end, unless the link is already broken.
func (l *link) drain() error {
	if l.failure() != nil {
		return nil
	}
	late := fmt.Errorf("the other ranks did not take part in the last sums within %v of closing", sumsGrace)
	timer := time.AfterFunc(sumsGrace, func() { l.Abort(late) })
	defer timer.Stop()
	return cmp.Or(l.stream.Wait(), l.failure())
}

// release has the watcher free the communicator.
func (l *link) release() error {
	l.end(errLinkClosed)
	select {
	case err := <-l.aborted:
		return err
	case <-time.After(abortGrace):
		l.stuck = true
		return errLinkStuck
	}
}

// broken is the cause of an abort, after which what the device holds cannot be trusted.
func (d *device) broken() error {
	if d.link == nil {
		return nil
	}
	return d.link.Err()
}
