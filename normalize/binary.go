package normalize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/remedy"
)

// A database or an image becomes data before the masks, since a label in its bytes
// would damage it.

// binaryFormat returns the binary format that a content begins like, or nil.
func binaryFormat(c *observe.Content) *codec.Format {
	if c == nil || c.Data != nil {
		return nil
	}
	const magicBytes = 16
	head, _ := c.Bytes.Head(magicBytes) // What cannot be read is of no format.
	for f := range codec.Presets() {
		if f.Binary() && f.Fits("", head) {
			return f
		}
	}
	return nil
}

// binaryContent is a content of a binary format, with the files that belong to it.
type binaryContent struct {
	observe.Spot
	format *codec.Format
	// parts has the content under "", and each companion under the ending of its name.
	parts map[string]observe.Blob
	// data is nil if the content does not decode, and fault then says why.
	data  *codec.Value
	fault error
}

// digest is the same for contents that are the same in all their parts.
func (b *binaryContent) digest() string {
	digest := stableDigest(b.parts[""].Reader())
	for _, suffix := range b.format.Companions() {
		if part, ok := b.parts[suffix]; ok {
			digest += suffix + stableDigest(part.Reader())
		}
	}
	return digest
}

func (b *binaryContent) String() string {
	text := fmt.Sprintf("%d bytes", b.parts[""].Len())
	for _, suffix := range b.format.Companions() {
		if part, ok := b.parts[suffix]; ok {
			text += fmt.Sprintf(", and %d in %s", part.Len(), suffix)
		}
	}
	return text
}

// decodeBinary is the preset of a binary format. What does not decode stays bytes.
func (p *pair) decodeBinary(r *compiled, f *codec.Format) error {
	if p.masksApplied {
		p.toleratePixels(r)
		return nil
	}
	masked := p.maskedBytes(f)
	for side, o := range p.sides {
		absorbed := map[string]bool{}
		for s := range observe.Slots(o) {
			if binaryFormat(s.Content) != f || !r.covers(s.Spot) || r.except != nil && r.except(s.Spot) {
				continue
			}
			b := &binaryContent{Spot: s.Spot, format: f, parts: partsOf(o, s, f)}
			if masked[s.Spot] {
				b.fault = errMaskedBytes
			} else if err := p.readBinary(b); err != nil {
				return err
			}
			if p.binaries[side] = append(p.binaries[side], b); b.data == nil {
				continue
			}
			p.changes.matched, *s.Content = true, observe.DataContent(b.data, f.Name)
			for suffix := range b.parts {
				absorbed[s.Name+suffix] = suffix != ""
			}
		}
		o.Files = slices.DeleteFunc(o.Files, func(f observe.File) bool { return absorbed[f.Path] })
	}
	p.noteEqualData(f)
	return nil
}

func partsOf(o *Observation, s observe.Slot, f *codec.Format) map[string]observe.Blob {
	parts := map[string]observe.Blob{"": s.Content.Bytes}
	if s.Channel != observe.ChannelFiles || len(f.Companions()) == 0 {
		return parts
	}
	for _, file := range o.Files {
		if suffix, ok := strings.CutPrefix(file.Path, s.Name); ok && file.Type == observe.Regular && slices.Contains(f.Companions(), suffix) {
			parts[suffix] = file.Content.Bytes
		}
	}
	return parts
}

// readBinary sets the data or the fault of a content. Its error is one of lockstep's own.
func (p *pair) readBinary(b *binaryContent) error {
	parts := map[string][]byte{}
	for suffix, part := range b.parts {
		if part.Len() > largestDocument {
			b.fault = fmt.Errorf("it is larger than %d MiB", largestDocument>>20)
			return nil
		}
		var err error
		if parts[suffix], err = part.Bytes(); err != nil {
			return err
		}
	}
	key := b.digest()
	if known := p.read[key]; known != nil {
		b.data, b.fault = known.data, known.fault
		return nil
	}
	b.data, b.fault = b.format.ReadBinary(p.ctx, parts[""], parts)
	p.read[key] = b
	return p.ctx.Err()
}

var errMaskedBytes = errors.New(`a mask changed its bytes in the frozen reference; run "lockstep freeze" again`)

// maskedBytes holds the spots at which a frozen side has a label in a content of a format.
// SQLite would pass over the pages of a WAL file that a label has changed, and lose their rows.
func (p *pair) maskedBytes(f *codec.Format) map[observe.Spot]bool {
	spots := map[observe.Spot]bool{}
	for _, o := range p.sides {
		if !o.Facts.Masked {
			continue
		}
		labels := newDictionary(append(lookalikes(labelNames(o.Facts)...), pattern{text: mintedPrefix}, pattern{text: issuedPrefix}))
		for s := range observe.Slots(o) {
			if binaryFormat(s.Content) == f && hasMatch(partsOf(o, s, f), labels, p.masks.store) {
				spots[s.Spot] = true
			}
		}
	}
	return spots
}

// hasMatch takes a part that cannot be read to have one.
func hasMatch(parts map[string]observe.Blob, d *dictionary, store *observe.Store) bool {
	for _, part := range parts {
		if _, changed, err := d.rewriteBlob(store, part, nil); changed || err != nil {
			return true
		}
	}
	return false
}

// noteEqualData notes the contents whose bytes differ, and credits the rule where their data agrees.
func (p *pair) noteEqualData(f *codec.Format) {
	theirs := map[observe.Spot]*binaryContent{}
	for _, b := range p.binaries[1] {
		theirs[b.Spot] = b
	}
	for _, a := range p.binaries[0] {
		b := theirs[a.Spot]
		switch {
		case a.format != f || a.data == nil || b != nil && (b.data == nil || a.digest() == b.digest()):
		case b == nil:
			p.changes.mayHide(a.Spot, a.String(), "")
		case codec.Equal(a.data, b.data):
			p.changes.hide(a.Spot, "", a.String(), b.String()+", with the same data")
		default:
			p.changes.mayHide(a.Spot, a.String(), b.String())
		}
	}
}

// toleratePixels gives the candidate the oracle's frame where no sample is further off
// than the tolerance.
func (p *pair) toleratePixels(r *compiled) {
	most, _ := r.tolerance.Float64()
	for _, c := range p.alignedContents(r.Rule) {
		if !c.paired() || c.content[0].Data == nil || c.content[1].Data == nil || c.content[1].Format != codec.FormatImages {
			continue
		}
		data := c.content[1].Data.Clone()
		walkPaired("$", c.content[0].Data, data, func(path string, oracle, candidate *codec.Value) {
			if oracle.Text == candidate.Text {
				return
			}
			if change := codec.ComparePixels(oracle, candidate); change != nil && change.Largest <= most {
				p.changes.hide(c.Spot, path, change.Colors[0], change.Colors[1])
				*candidate = *oracle
			}
		})
		setData(c.content[1], data)
	}
}

// checkKeptAsData refuses to compare content whose bytes were not kept, if the preset that
// reads the other side's is gone.
func (p *pair) checkKeptAsData(rules []*compiled) error {
	for _, o := range p.sides {
		for s := range observe.Slots(o) {
			if s.Content == nil || s.Content.Data == nil {
				continue
			}
			f := codec.FormatNamed(s.Content.Format)
			if f != nil && f.Preset && f.Binary() && !slices.ContainsFunc(rules, func(r *compiled) bool { return r.Preset == f.Name }) {
				return remedy.Add(fmt.Errorf("%s was kept as data, under the preset %s", nameOf(s.Spot), f.Name), "put the preset back, or freeze or store the run again")
			}
		}
	}
	return nil
}

// ReadyToMask returns a raw run as it can be masked and kept. A database or an image
// that the rules read as data is replaced by that data if a mask would damage it, or
// if its bytes could hold a secret compressed or in pieces. An archive
// that holds such a file is replaced by its members.
func (m *Masker) ReadyToMask(ctx context.Context, rules []Rule, run *Observation, o Options) (*Observation, error) {
	if run == nil || run.Facts.Masked || !slices.ContainsFunc(rules, Rule.readsBinary) {
		return run, nil
	}
	p := m.newPair(ctx, run, &Observation{}, o)
	list, err := p.compile(rules)
	if err != nil {
		return nil, p.masked(err)
	}
	early, _ := schedule(list)
	if err := p.applyRules(list, early); err != nil {
		return nil, p.masked(err)
	}
	patterns := slices.Concat(p.masks.patterns, lookalikes(p.masks.names...))
	for _, value := range cmp.Or(m, &Masker{}).undeclared([]*Observation{run}, nil) {
		patterns = append(patterns, spellingsOf(value, credentialLabel)...)
	}
	d := newDictionary(patterns)
	for i, r := range list {
		if !r.readsBinary() {
			continue
		}
		// A filter that comes first needs the bytes.
		r.except = func(s observe.Spot) bool {
			return slices.ContainsFunc(list[:i], func(before *compiled) bool { return before.Filter != "" && before.covers(s) })
		}
		if err := p.applyRules(list, []int{i}); err != nil {
			return nil, p.masked(err)
		}
	}
	var replaced []*binaryContent
	for _, b := range p.binaries[0] {
		if b.data != nil && b.needsMasks(d, p.masks.store) {
			replaced = append(replaced, b)
		}
	}
	return withContentsOf(run, p.sides[0], replaced), nil
}

func (b *binaryContent) needsMasks(d *dictionary, store *observe.Store) bool {
	if content, err := b.parts[""].Bytes(); err != nil || d.hasSecrets() && b.format.HidesText(content) {
		return true
	}
	// A path can lie across two pages, or be in UTF-16.
	w := valueRewriter{find: d.find}
	return hasMatch(b.parts, d, store) || w.value(b.data, "") != b.data
}

// withContentsOf returns a run with some contents as another has them.
func withContentsOf(run, decoded *Observation, replaced []*binaryContent) *Observation {
	if len(replaced) == 0 {
		return run
	}
	out, paths := observe.Clone(run), map[string]bool{}
	outermost := func(path string) string {
		archive, _, _ := strings.Cut(path, memberMark+"/")
		return archive
	}
	contents := map[observe.Spot]observe.Content{}
	for _, b := range replaced {
		if b.Channel != observe.ChannelFiles {
			contents[b.Spot] = observe.DataContent(b.data, b.format.Name)
			continue
		}
		for suffix := range b.parts {
			paths[outermost(b.Name+suffix)] = true
		}
	}
	for s := range observe.Slots(out) {
		if c, ok := contents[s.Spot]; ok {
			*s.Content = c
		}
	}
	out.Files = slices.DeleteFunc(out.Files, func(f observe.File) bool { return paths[outermost(f.Path)] })
	for _, f := range decoded.Files {
		if paths[outermost(f.Path)] {
			out.Files = append(out.Files, f)
		}
	}
	sortFiles(out)
	return out
}
