package normalize

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

var sideNames = [2]string{"oracle", "candidate"}

// markEarlyFilters finds the filters that must run before the masks: one that reads
// binary content, in which a label would move the bytes behind it, and those before it.
func (p *pair) markEarlyFilters(rules []*compiled) {
	early := false
	for _, r := range slices.Backward(rules) {
		if r.Filter == "" {
			continue
		}
		early = early || slices.ContainsFunc(p.contents(r.Rule, true), func(c counterparts) bool {
			return !p.needsNoFilter(c) && slices.ContainsFunc(c.content[:], mayHoldOffsets)
		})
		if early {
			r.preset.phase = readingBytes
		}
	}
}

// mayHoldOffsets reports whether a content may be in a format that counts its bytes.
func mayHoldOffsets(c *observe.Content) bool {
	if c == nil || c.Data != nil {
		return false
	}
	head := headOf(c.Bytes)
	if len(head) == keptExcerpt {
		head = strings.TrimRight(head, string(utf8.RuneError)) // The last character may be cut.
	}
	return strings.ContainsAny(head, "\x00\x01\x02\x03") || !utf8.ValidString(head) || strings.HasPrefix(head, "%PDF-") || strings.HasPrefix(head, "!<arch")
}

func (p *pair) needsNoFilter(c counterparts) bool {
	return !p.oneOfMany && c.paired() && c.content[0].Equal(*c.content[1])
}

// filter runs a script on each content that the sides do not agree on already.
func (p *pair) filter(r *compiled) error {
	if p.options.Filter == nil {
		return errors.New("no script can be run here")
	}
	for _, c := range p.contents(r.Rule, true) {
		if c.empty() {
			continue
		}
		p.changes.matched = true
		if p.needsNoFilter(c) {
			continue
		}
		var before [2]observe.Blob
		for side, content := range c.content {
			if content == nil {
				continue
			}
			before[side] = content.Bytes
			if err := p.filterContent(r, c.Spot, p.sides[side].Facts, content); err != nil {
				return fmt.Errorf("on the %s's %s: %w", sideNames[side], c.Spot, err)
			}
		}
		a, b := firstDifferingLines(before[0], before[1])
		if r.preset.phase == readingBytes {
			// The bytes are not masked yet, and may hold a secret in compressed form.
			a, b = fmt.Sprintf("%d bytes", before[0].Len()), fmt.Sprintf("%d bytes", before[1].Len())
		}
		switch {
		case !c.paired():
			if only := slices.IndexFunc(c.content[:], func(c *observe.Content) bool { return c != nil }); !before[only].Equal(c.content[only].Bytes) {
				p.changes.mayHide(c.Spot, a, b)
			}
		case c.content[0].Equal(*c.content[1]):
			p.changes.hide(c.Spot, "", a, b)
		case differingParts(before[0], before[1]) != differingParts(c.content[0].Bytes, c.content[1].Bytes):
			p.changes.mayHide(c.Spot, a, b)
		}
	}
	return nil
}

func (p *pair) filterContent(r *compiled, s observe.Spot, facts observe.Facts, c *observe.Content) (err error) {
	var out observe.Blob
	script := filterCall{script: r.Filter}
	if s.Channel == observe.ChannelFiles {
		script.file = s.Name
		if !p.masksApplied && !facts.Masked {
			script.file = newDictionary(p.masks.patterns).forPaths().rewrite(s.Name)
		}
	}
	if r.preset.phase == readingBytes {
		out, err = p.filterUnmasked(script, facts, c.Bytes)
	} else {
		out, err = p.filterMasked(script, c.Bytes)
	}
	if err != nil {
		return err
	}
	wasData := c.Data != nil
	*c = observe.Content{Bytes: out}
	if wasData {
		*c, err = p.parseBlob(out, p.parseJSON, false)
	}
	return err
}

// filterCall is a script and the name of the file that it reads, if it reads one.
type filterCall struct{ script, file string }

// filterRun is a call and the digest of its input.
type filterRun struct {
	filterCall
	input string
}

type filteredFileKey struct{}

// FilteredFile tells Options.Filter, by the context that it gets, the masked path of the
// file that it reads. The path is empty for any other content, and ok is false for any
// other context.
func FilteredFile(ctx context.Context) (path string, ok bool) {
	path, ok = ctx.Value(filteredFileKey{}).(string)
	return path, ok
}

// runFilter runs a script once for each input, however many lists of rules are tried.
func (p *pair) runFilter(call filterCall, in observe.Blob) (observe.Blob, error) {
	key := filterRun{call, stableDigest(in.Reader())}
	if out, ok := p.filtered[key]; ok {
		return out, nil
	}
	out, err := p.options.Filter(context.WithValue(p.ctx, filteredFileKey{}, call.file), call.script, in)
	if err == nil {
		p.filtered[key] = out
	}
	return out, err
}

// filterUnmasked gives a script the bytes that the side wrote, but for the secrets:
// the script could print those in a form that no mask knows. Each is replaced by
// a text of its own length. The masks apply later, to the script's output.
func (p *pair) filterUnmasked(script filterCall, facts observe.Facts, in observe.Blob) (observe.Blob, error) {
	var err error
	var retilde []pattern
	if facts.Masked {
		if in, _, err = p.masks.maskBlob(in, p.unmasking(facts), nil, 0); err != nil {
			return in, err
		}
		retilde = lookalikes(slices.DeleteFunc(labelNames(facts), func(name string) bool { return name == secretLabel || name == credentialLabel })...)
	}
	var hide, reveal []pattern
	for _, s := range p.masks.patterns {
		if s.private && !s.folder {
			sum := sha256.Sum256([]byte(s.label + ":" + s.encoding))
			s.verbatim = strings.Repeat(hex.EncodeToString(sum[:]), len(s.text)/len(sum)+1)[:len(s.text)]
			hide, reveal = append(hide, s), append(reveal, pattern{text: s.verbatim, verbatim: s.text, fits: s.fits})
		}
	}
	if len(hide) > 0 {
		size := in.Len()
		if in, _, err = p.masks.maskBlob(in, newDictionary(hide), nil, 0); err != nil {
			return in, err
		}
		if in.Len() != size && archiveFormat(in) == "" && mayHoldOffsets(&observe.Content{Bytes: in}) {
			return in, errors.New("it is binary and holds a secret with escapes in it, which cannot be hidden from the script without moving other bytes; " +
				"give the secret a value of letters and digits")
		}
	}
	out, err := p.runFilter(script, in)
	if patterns := slices.Concat(reveal, retilde); err == nil && len(patterns) > 0 {
		out, _, err = newDictionary(patterns).rewriteBlob(p.masks.store, out, nil)
	}
	return out, err
}

// unmasking returns the dictionary that puts places and secrets back into a frozen
// run. A text that was not stored is taken from the live run.
func (p *pair) unmasking(frozen observe.Facts) *dictionary {
	var patterns []pattern
	for _, s := range slices.Concat((*Masker)(nil).alwaysOnPatterns(frozen), p.masks.patterns) {
		if s.label != "" && s.encoding == "" && s.text != "" {
			patterns = append(patterns, restorations(s.label, s.text)...)
		}
	}
	for _, s := range lookalikes(labelNames(frozen)...) {
		patterns = append(patterns, pattern{text: s.verbatim, verbatim: s.text})
	}
	return newDictionary(patterns)
}

// filterMasked gives a script a text with its labels. Where they would break the
// text's format, the script gets a number for each, which is valid in any format.
func (p *pair) filterMasked(script filterCall, in observe.Blob) (out observe.Blob, err error) {
	numbered, back, err := p.numberLabels(in)
	if err != nil {
		return in, err
	}
	broken := back != nil && p.labelsBreak(in, numbered)
	if !broken {
		out, err = p.runFilter(script, in)
	}
	if broken || err != nil && back != nil && p.ctx.Err() == nil {
		if out, err = p.runFilter(script, numbered); err == nil {
			out, _, err = back.rewriteBlob(p.masks.store, out, nil)
		}
	}
	if err != nil {
		return in, err
	}
	// The script may have decoded a secret, or taken one from its environment.
	out, _, err = newDictionary(p.masks.patterns).rewriteBlob(p.masks.store, out, nil)
	return out, err
}

// labelsBreak reports whether a text is markup, or is JSON only without its labels.
func (p *pair) labelsBreak(labelled, numbered observe.Blob) bool {
	isJSON := func(blob observe.Blob) bool {
		c, err := p.parseBlob(blob, func(text []byte, many bool) (*codec.Value, string) {
			return codec.FormatNamed(codec.FormatJSON).Read(text, many, p.options.Depth)
		}, false)
		return err == nil && c.Data != nil && c.Data.Kind >= codec.Array
	}
	return bytes.HasPrefix(bytes.TrimSpace([]byte(headOf(numbered))), []byte("<")) || !isJSON(labelled) && isJSON(numbered)
}

// labelForm matches a label, or the start of a lookalike up to its first tilde.
var labelForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<([^<>:~\n]+)(?:~|(?::[^<>\n]*)?>)`) })

// numberLabels returns a text with a number for each label, and its lookalikes as
// they were written. The dictionary undoes that. It is nil if nothing changed.
func (p *pair) numberLabels(in observe.Blob) (observe.Blob, *dictionary, error) {
	var back []pattern
	seen := map[string]bool{}
	out, changed, err := rewriteLines(p.masks.store, in, "", func(text, _ string) (edits []edit) {
		for _, m := range labelForm().FindAllStringSubmatchIndex(text, -1) {
			label, name := text[m[0]:m[1]], text[m[2]:m[3]]
			if name != maskedLabel && !slices.Contains(p.credentials.labels, name) {
				continue
			}
			e, undo := edit{start: m[0], end: m[1], text: "<" + name}, lookalikes(name)
			if strings.HasSuffix(label, ">") {
				// A float holds 15 digits exactly, and no time has 15.
				sum := sha256.Sum256([]byte(label))
				e.text = strconv.FormatUint(7e14+binary.BigEndian.Uint64(sum[:])%1e13*10+1, 10)
				undo = []pattern{{text: e.text, verbatim: label}}
			}
			if edits = append(edits, e); !seen[label] {
				seen[label], back = true, append(back, undo...)
			}
		}
		return edits
	}, nil)
	if !changed {
		return in, nil, err
	}
	return out, newDictionary(back), err
}
