// Package cause names the cause of a difference, and groups the differences that
// one fix would clear.
//
// A group's id is a digest of its cause's key. Users pin groups by id, so the
// wording of a key never changes.
package cause

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/textdiff"
)

const titleBytes = 200

// Cause is what differences have in common when one fix would clear them all.
// It is read from one difference, so that its id is the same in every run,
// selection and shard.
type Cause struct {
	// key decides what is grouped. title may say more, in the words of one case.
	key, title string
	// fallback, literal and parts are keys too; see Likeness.
	fallback, literal string
	parts             []string
	vague             bool
}

// Named returns the cause with this text as its key.
func Named(text string) Cause { return Cause{key: text, title: unmarked(text)} }

// Versus names a cause by the two values.
func Versus(oracle, candidate string) Cause { return Named(oracle + " vs " + candidate) }

// VersusText is Versus for free text, in which numbers vary by case.
func VersusText(oracle, candidate string) Cause {
	return Versus(quoted(withoutDigits(oracle)), quoted(withoutDigits(candidate)))
}

// Key returns the text that decides the group.
func (c Cause) Key() string { return c.key }

// Vague marks a cause that says too little to be one, such as "another number".
func (c Cause) Vague() Cause { return c.vagueIf(true) }

func (c Cause) vagueIf(vague bool) Cause {
	c.vague = vague
	return c
}

// IsVague reports whether Vague has marked the cause.
func (c Cause) IsVague() bool { return c.vague }

// Like gives c the literal reading of other.
func (c Cause) Like(other Cause) Cause {
	c.literal = other.literal
	return c
}

// About puts the place before a cause.
func (c Cause) About(subject string) Cause {
	if subject == "" {
		return c
	}
	placed := Cause{key: subject + ": " + c.key, title: unmarked(subject) + ": " + c.title, vague: c.vague}
	if c.literal != "" {
		placed.literal = subject + ": " + c.literal
	}
	if c.fallback != "" {
		placed.fallback = subject + ": " + c.fallback
	}
	for _, part := range c.parts {
		placed.parts = append(placed.parts, subject+": "+part)
	}
	return placed
}

// after puts c in quotes, after the words that introduce it.
func (c Cause) after(lead string) Cause {
	return Cause{key: lead + ` "` + c.key + `"`, title: lead + " " + quoted(c.title)}
}

// In completes a cause with its channel.
func (c Cause) In(channel string) Cause {
	c = c.About(channel)
	c.title = textdiff.Readable([]byte(textdiff.Shorten(c.title, titleBytes)))
	return c
}

// Digest returns a short digest of parts that is the same everywhere.
// Where one part ends and the next begins counts.
func Digest(parts ...string) string {
	hash := sha256.New()
	var size [8]byte
	for _, part := range parts {
		binary.BigEndian.PutUint64(size[:], uint64(len(part)))
		hash.Write(size[:])
		io.WriteString(hash, part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func groupID(key string) string { return Digest(key)[:8] }

// Label returns what a difference with this cause stores.
func (c Cause) Label() Label {
	l := Label{Group: groupID(c.key), Title: c.title}
	if c.literal == c.key || len(c.literal) > 2*titleBytes || !utf8.ValidString(c.literal) {
		c.literal = ""
	}
	open := strings.Contains(c.key, slotOpen) || c.fallback != "" || c.literal != "" || len(c.parts) > 0 || c.vague
	// Merging reports computes the id from the stored key, so JSON must hold the key unchanged.
	if !open || len(c.key) > 2*titleBytes || !utf8.ValidString(c.key+c.fallback) {
		return l
	}
	l.Likeness = &Likeness{Pattern: c.key, Fallback: c.fallback, Literal: c.literal, Vague: c.vague}
	for _, part := range c.parts {
		l.Likeness.Parts = append(l.Likeness.Parts, groupID(part))
	}
	return l
}

func quoted(text string) string { return `"` + textdiff.Shorten(text, 80) + `"` }

// WithMessage adds to a cause what a side wrote as its error message: the first line, or
// the last line of a traceback, which opens with a heading. Complaint reads it more closely.
func (v *Vocabulary) WithMessage(c Cause, side, message string) Cause {
	line := firstLine(message)
	if strings.HasSuffix(line, ":") {
		message = strings.TrimSpace(message)
		line = message[strings.LastIndexByte(message, '\n')+1:]
	}
	if words := v.firstWords(line); words.key != "" {
		return words.after(c.key + ", " + side + " says")
	}
	return c
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(line)
}

var digitRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]+`) })

// withoutDigits writes N for each number.
func withoutDigits(text string) string { return digitRun().ReplaceAllString(text, "N") }
