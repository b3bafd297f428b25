package ranks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// patienceFactor is how many timeouts a rank may keep the others waiting outside a step, as when it
// tokenises, saves or scores. Its heartbeat must go on all the while.
const patienceFactor = 100

// These keep a failure within the size of a note.
const mostLines, mostCharacters = 8, 1000

// A Failure is why a world has ended.
type Failure struct {
	Text    string
	Lost    []int // the ranks that are dead or stuck
	FoundBy int   // the rank that found out
}

func (f *Failure) Error() string { return f.Text }

// Reporter returns the rank that should tell the user: the first that is not lost.
func (f *Failure) Reporter() (rank int) {
	for slices.Contains(f.Lost, rank) {
		rank++
	}
	return rank
}

// A status is the content of a heartbeat.
type status struct {
	Calls   int64 // collectives entered
	Pulses  int64 // other signs of progress
	Doing   Activity
	Waiting bool     // for a collective
	OnGPU   bool     // where the host cannot tell waiting for a sum from working
	Left    bool     // it will enter no more collectives, and send no more heartbeats
	Why     string   `json:",omitempty"`
	Failure *Failure `json:",omitempty"`
}

// A peer is what is known of a rank. The durations grow only while this process runs, so a job that is
// suspended whole does not accuse itself when it wakes.
type peer struct {
	status
	judged    status        // as it was at the last tick
	silent    time.Duration // since its last heartbeat
	unchanged time.Duration // since its status changed
	behind    time.Duration // as much of that as it has kept others waiting
}

// A monitor judges the ranks by their heartbeats.
type monitor struct {
	self    int
	timeout time.Duration
	peers   []peer

	cause      error         // an error of this rank's own
	sinceCause time.Duration // since then
}

// interval is the time between heartbeats.
func (r *monitor) interval() time.Duration { return min(r.timeout/20, 250*time.Millisecond) }

func (r *monitor) allLeft() bool {
	return !slices.ContainsFunc(r.peers, func(p peer) bool { return !p.Left })
}

// span returns the fewest and the most collectives that any rank has entered.
func (r *monitor) span() (fewest, most int64) {
	fewest, most = r.peers[0].Calls, r.peers[0].Calls
	for _, p := range r.peers {
		fewest, most = min(fewest, p.Calls), max(most, p.Calls)
	}
	return fewest, most
}

// advance lets time pass.
func (r *monitor) advance(elapsed time.Duration) {
	fewest, most := r.span()
	for rank := range r.peers {
		p := &r.peers[rank]
		p.unchanged += elapsed
		p.behind += elapsed
		p.silent += elapsed
		if p.status != p.judged {
			p.judged, p.unchanged, p.behind = p.status, 0, 0
		} else if p.Calls > fewest || fewest == most {
			p.behind = 0
		}
		if rank == r.self || p.Left {
			p.silent = 0
		}
	}
	if r.cause != nil {
		r.sinceCause += elapsed
	}
}

// judge returns why the world must end, or nil.
func (r *monitor) judge(name func(rank int) string) *Failure {
	failure := &Failure{FoundBy: r.self}
	var lines []string
	_, most := r.span()
	for rank, p := range r.peers {
		allowed := r.timeout
		if p.Doing != Stepping {
			allowed *= patienceFactor
		}
		switch stalled := p.behind >= allowed; {
		case p.Left && p.Calls < most:
			lines = append(lines, name(rank)+" has left while other ranks still need it"+p.Why)
			continue
		case p.silent >= r.timeout || stalled && p.silent >= r.timeout/2:
			lines = append(lines, fmt.Sprintf("%s has sent no heartbeat for %v: it is dead, stopped or cut off",
				name(rank), p.silent.Round(r.timeout/10)))
		case stalled:
			lines = append(lines, fmt.Sprintf("%s is alive, but has kept the others waiting for %v while %s",
				name(rank), allowed, cmp.Or(p.Doing, "outside the trainer")))
		default:
			continue
		}
		failure.Lost = append(failure.Lost, rank)
	}
	switch {
	case len(lines) > mostLines:
		lines = append(lines[:mostLines], fmt.Sprintf("and so on for %d more ranks", len(lines)-mostLines))
	case len(lines) > 0:
	case r.cause != nil && r.allAnswered():
		lines = []string{fmt.Sprintf("%s: %.*s", name(r.self), mostCharacters, r.cause)}
	case r.deadlocked():
		lines = []string{fmt.Sprintf("every rank is alive, but none has moved for %v: the network or a GPU has stalled", r.timeout)}
	default:
		return nil
	}
	if r.cause != nil && failure.Lost != nil {
		lines = append(lines, fmt.Sprintf("%s has met the error %.*q", name(r.self), mostCharacters, r.cause))
	}
	failure.Text = fmt.Sprintf("%.*s", 2*mostCharacters, strings.Join(lines, "; "))
	return failure
}

// allAnswered reports whether every rank has been heard from well after this one met its error. Until then
// the error may be a mere effect of a death, and the dead rank is the one to name.
func (r *monitor) allAnswered() bool {
	return !slices.ContainsFunc(r.peers, func(p peer) bool { return p.silent >= r.sinceCause-r.interval() })
}

// deadlocked reports whether all the ranks have waited for the same collective for too long.
func (r *monitor) deadlocked() bool {
	fewest, most := r.span()
	return fewest == most && !slices.ContainsFunc(r.peers, func(p peer) bool {
		waits := p.Waiting || p.OnGPU && p.Doing == Stepping
		return !waits || p.unchanged < r.timeout || p.silent >= r.timeout/2
	})
}
