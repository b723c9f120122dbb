package runner

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/terminal"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// How long a program must rest without output to count as ready for input. One that is
// seen to read, and to wait for nothing else, is ready at once.
const (
	// restListening is for a program that may still have something to draw.
	restListening = 120 * time.Millisecond
	// restBlocked is for one that may be waiting for something else than input.
	restBlocked = 300 * time.Millisecond
	// A program that sleeps is not ready, unless it looks for keys between its sleeps.
	restSleeping, restSleepingRaw = 3 * time.Second, 700 * time.Millisecond
	// restAnimated is for one that never stops drawing.
	restAnimated = time.Second

	glanceEvery = 50 * time.Millisecond
	// mostEndsOfInput stops the Ctrl-D for a program that asks again each time.
	mostEndsOfInput = 100
	// pipeScreenBytes is more than a screen shows.
	pipeScreenBytes = 64 << 10
)

const ctrlC, ctrlD = "\x03", "\x04"

// dialog talks to one program. Each input waits until the program has dealt with the last,
// so that what is on the screen does not depend on the speed of either side.
type dialog struct {
	items   []dialogItem
	tty     cases.TTY
	limit   time.Duration
	secrets []terminal.Secret
	// terminal is nil if no stream is one.
	terminal *terminal.Terminal

	program *sandbox.Conversation
	streams [3]dialogStream
	clock   dialogClock
	seen    sandbox.Look
	// known is the visible text at the latest input or match.
	known string
	// prompted is set when a wait or a pause has just said that the time has come.
	prompted bool
	// replies are answers to queries that have not been sent, and were due at repliesDue.
	replies    []byte
	repliesDue time.Time

	screens []screen
	// position names the item in progress, and skipped the first input after the program's end.
	position, skipped string
	// failure says why the dialog could not go on, and lastScreen what was shown then.
	// aborted is set if the program was killed for it, after a wait of waited.
	failure, lastScreen string
	aborted             bool
	waited              time.Duration
}

// dialogClock measures a program's time, so that a busy machine does not change a result.
type dialogClock struct {
	last time.Time
	// spent is what limits count: all time, but only a quarter of it while the program computes.
	spent time.Duration
	// rest is the time for which the program was seen not to compute, and quiet the part
	// of that since its latest input or output.
	rest, quiet time.Duration
	// steady counts the looks in a row that found the same.
	steady int
}

// dialogStream is stdout, stderr or the terminal.
type dialogStream struct {
	d      *dialog
	unread terminal.Unread
	// tail is the end of a pipe's output, from which a screen is made if there is no terminal.
	tail []byte
}

func (s *dialogStream) Write(p []byte) (int, error) {
	switch d := s.d; {
	case d.aborted:
		return len(p), nil
	case s == &d.streams[2]:
		d.terminal.Draw(p)
	case d.terminal == nil:
		s.tail = append(s.tail[max(0, len(s.tail)-pipeScreenBytes):], p...)
	}
	s.unread.Add(p)
	s.d.clock.quiet, s.d.clock.steady = 0, 0
	return len(p), nil
}

func (d *dialog) Outputs() (stdout, stderr, terminal io.Writer) {
	for i := range d.streams {
		d.streams[i].d = d
	}
	return &d.streams[0], &d.streams[1], &d.streams[2]
}

func (d *dialog) close() {
	if d.terminal != nil {
		d.terminal.Close()
	}
}

func (d *dialog) Talk(program *sandbox.Conversation) {
	d.program, d.clock.last = program, time.Now()
	for i, item := range d.items {
		if !program.Ended() {
			d.position = fmt.Sprintf("item %d of the dialog", i+1)
		}
		switch {
		case item.Wait != nil:
			d.wait(item)
		case item.Pause > 0:
			for end := time.Now().Add(item.Pause); time.Now().Before(end) && d.look(); {
			}
			d.prompted = true
		case item.Screen != "":
			d.settle(false)
			d.screens = append(d.screens, screen{name: item.Screen, text: d.screen()})
		}
		for _, input := range item.inputs {
			d.giveInParts(input)
		}
		if d.failure != "" {
			return
		}
	}
	if !program.Ended() {
		d.position = "the end of the dialog"
	}
	d.finish()
}

// look takes the program's output and state after a moment, and reports whether it still runs.
func (d *dialog) look() bool {
	c := &d.clock
	time.Sleep(min(time.Millisecond<<min(c.steady/2, 4), 10*time.Millisecond))
	before, quiet := d.seen, c.quiet
	c.steady++
	if d.seen = d.program.Look(); d.seen != before {
		c.steady = 0
	}
	now := time.Now()
	passed := now.Sub(c.last)
	if c.last = now; d.seen.Doing == sandbox.Running {
		c.spent += passed / 4
	} else {
		// A long gap says that lockstep had to wait, and nothing about the program.
		seen := min(passed, 20*time.Millisecond)
		if c.spent += passed; c.quiet == quiet {
			c.quiet += seen
		}
		if c.rest += seen; d.terminal != nil && c.rest/glanceEvery != (c.rest-seen)/glanceEvery {
			d.terminal.Glance()
		}
	}
	if d.terminal != nil {
		d.answerQueries(now)
	}
	return !d.program.Ended()
}

// answerQueries waits for the program to rest. It may ask first and turn the echo off afterwards.
func (d *dialog) answerQueries(now time.Time) {
	if len(d.replies) == 0 {
		d.repliesDue = now.Add(restListening)
	}
	if d.replies = append(d.replies, d.terminal.Replies()...); len(d.replies) > 0 {
		d.clock.quiet, d.clock.steady = 0, 0
		if d.seen.Doing != sandbox.Running || now.After(d.repliesDue) {
			replies := d.replies
			d.replies = nil
			d.program.Reply(replies)
		}
	}
}

// ready reports whether the program has rested for long enough. since is its rest so far when
// the wait began. A key that interrupts is meant for a program that is at work.
func (d *dialog) ready(since time.Duration, interrupts bool) bool {
	need := restListening
	switch seen := d.seen; {
	case seen.Doing == sandbox.Running:
		return false
	case seen.Doing == sandbox.Reading && !seen.Unread:
		return d.clock.steady >= 1
	case interrupts:
	case seen.Doing == sandbox.Sleeping && seen.Raw:
		need = restSleepingRaw
	case seen.Doing == sandbox.Sleeping:
		need = restSleeping
	case seen.Unread, seen.Doing == sandbox.Blocked && !seen.Raw && !d.prompted:
		need = restBlocked
	}
	return d.clock.steady >= 1 && d.clock.quiet >= need || d.clock.rest-since >= max(need, restAnimated)
}

// settle waits until the program is ready for input, or until the limit.
func (d *dialog) settle(interrupts bool) {
	start, limit := d.clock, d.limit
	if interrupts && d.prompted {
		limit = restListening
	}
	for d.look() && !d.ready(start.rest, interrupts) && d.clock.spent-start.spent < limit {
	}
}

// giveInParts gives each control character that wakes the program by itself. Otherwise
// the echo of the rest would race with the program's answer.
func (d *dialog) giveInParts(input dialogInput) {
	for d.tty.Stdin {
		at := strings.IndexAny(input.text, "\n\r\x1a\x1c"+ctrlC+ctrlD)
		if at < 0 || len(input.text) == 1 {
			break
		}
		d.give(dialogInput{name: input.name, text: input.text[:max(at, 1)]})
		input.text = input.text[max(at, 1):]
	}
	d.give(input)
}

func (d *dialog) give(input dialogInput) {
	keys := input.text
	if input.key != nil {
		keys = input.key.Bytes(false)
	}
	signalEcho, interrupts := map[string]string{ctrlC: "^C", "\x1a": "^Z", "\x1c": `^\`}[keys]
	if d.settle(interrupts); d.program.Ended() {
		d.skipped = cmp.Or(d.skipped, input.name)
		return
	}
	if d.terminal != nil {
		d.terminal.Input(input.name, cmp.Or(signalEcho, strings.ReplaceAll(keys, "\r", "\n")))
		if d.known = d.terminal.Visible(); input.key != nil {
			keys = input.key.Bytes(d.terminal.ApplicationKeys())
		}
	}
	// Without a terminal, a key does what a terminal would have made of it.
	switch onPipe := input.key != nil && !d.tty.Stdin; {
	case onPipe && keys == ctrlC:
		d.program.Interrupt()
	case onPipe && keys == ctrlD:
		d.program.CloseInput()
	case onPipe && keys == "\r":
		d.program.Type([]byte("\n"))
	default:
		d.program.Type([]byte(keys))
	}
	d.clock.quiet, d.clock.steady, d.prompted = 0, 0, false
}

func (d *dialog) wait(item dialogItem) {
	start, limit := d.clock, cmp.Or(item.Timeout, d.limit)
	done := func() bool { return d.shows(item.pattern, start.rest) }
	what := "the prompt " + strconv.Quote(item.Wait.Text)
	if item.Wait.Matches != "" {
		what = "a match of " + item.Wait.Matches
	} else if idle := item.Wait.Idle; idle > 0 {
		d.clock.quiet, limit, what = 0, limit+idle, "a pause in its output"
		done = func() bool { return d.clock.quiet >= idle || d.program.Ended() }
	}
	for !done() {
		if d.program.Ended() {
			d.fail("before "+what, 0)
			return
		}
		if d.clock.spent-start.spent > limit {
			d.fail("never showed "+what, limit)
			return
		}
		d.look()
	}
	d.prompted = true
}

// shows reports whether a prompt has come: in output that no wait has matched, or on the
// screen, where it may have been drawn in pieces.
func (d *dialog) shows(prompt *regexp.Regexp, since time.Duration) (found bool) {
	for i := range d.streams {
		found = found || d.streams[i].unread.Match(prompt.FindIndex)
	}
	if d.terminal == nil {
		return found
	}
	visible := d.terminal.Visible()
	count := func(text string) int { return len(prompt.FindAllStringIndex(text, -1)) }
	// A program that draws in place need not draw again what is there already.
	if n := count(visible); !found && (n > count(d.known) || n > 0 && d.terminal.DrawsInPlace() && (d.program.Ended() || d.ready(since, false))) {
		d.streams[2].unread.Skip()
		found = true
	}
	if found {
		d.known = visible
	}
	return found
}

// finish ends the input, as after a step's stdin, and fails a program that goes on waiting.
func (d *dialog) finish() {
	if !d.tty.Stdin {
		d.program.CloseInput()
	}
	d.prompted = false
	for ends, endedRaw := 0, false; ; {
		d.settle(false)
		for i := range d.streams {
			d.streams[i].unread.Skip()
		}
		seen := d.seen
		waits := seen.Doing >= sandbox.Listening || seen.Doing == sandbox.Blocked && seen.Raw
		switch {
		case d.program.Ended():
			return
		case waits && d.terminal != nil && d.clock.quiet > d.limit:
			d.fail("still waited for input at the end of the dialog", d.limit)
			return
		case !d.tty.Stdin || seen.Unread || seen.Doing < sandbox.Blocked || ends == mostEndsOfInput:
		// In raw mode Ctrl-D is a key like any other: a line editor gets one, and a full screen none.
		case seen.Raw && (endedRaw || d.terminal.FullScreen() || seen.Doing == sandbox.Blocked && d.clock.quiet < restBlocked):
		default:
			if waits {
				d.terminal.Record()
			}
			d.program.Type([]byte(ctrlD))
			ends, endedRaw, d.clock.quiet, d.clock.steady = ends+1, seen.Raw, 0, 0
		}
	}
}

// fail ends the dialog, and the program if that still runs.
func (d *dialog) fail(why string, waited time.Duration) {
	d.failure, d.lastScreen, d.aborted, d.waited = why, d.screen(), !d.program.Ended(), waited
	d.program.Abort()
}

// screen returns what is shown. Without a terminal that is stdout and then stderr, since the
// order between two pipes is not known.
func (d *dialog) screen() string {
	if d.terminal != nil {
		return d.terminal.Screen()
	}
	shown := terminal.New(d.secrets)
	defer shown.Close()
	for i := range d.streams {
		shown.Draw(bytes.ReplaceAll(d.streams[i].tail, []byte("\n"), []byte("\r\n")))
	}
	return shown.Screen()
}

// transcript returns all that the terminal showed.
func (d *dialog) transcript() string {
	if d.aborted {
		return d.terminal.Transcript(nil)
	}
	if d.skipped != "" {
		return d.terminal.Transcript(d.program.Left, "ended before "+d.skipped)
	}
	return d.terminal.Transcript(d.program.Left)
}
