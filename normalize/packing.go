package normalize

import (
	"archive/zip"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// packing describes what an archive loses when masking packs it again. It leaves out
// sizes and checksums, which depend on the text that was masked.
func (c slotMasker) packing(blob observe.Blob, depth int) string {
	a, err := c.open(blob)
	if err != nil || a == nil || depth == deepestArchive {
		return ""
	}
	var text strings.Builder
	fmt.Fprintln(&text, a.format)
	if r, _ := zip.NewReader(blob.Reader(), blob.Len()); a.format == "zip" && r != nil {
		fmt.Fprintln(&text, r.Comment)
	} else if head, err := blob.Head(10); a.format == "gzip" && err == nil {
		const flags, level = 3, 8
		fmt.Fprintln(&text, head[flags], head[level])
	}
	for _, m := range a.members {
		fmt.Fprintln(&text, string(m.gzip.Extra), c.packing(m.Content.Bytes, depth+1))
		if m.zip != nil {
			fmt.Fprintln(&text, m.zip.Flags, m.zip.ReaderVersion, len(m.zip.Extra))
		}
		if m.tar != nil {
			for _, key := range slices.Sorted(maps.Keys(m.tar.PAXRecords)) {
				if key != "path" && key != "linkpath" && key != "size" {
					fmt.Fprintln(&text, key, m.tar.PAXRecords[key])
				}
			}
		}
	}
	return text.String()
}

func (m *masks) packingDigest(blob observe.Blob, f observe.Facts) string {
	d := m.dictionaryFor(f).counting(nil)
	return stableDigest(strings.NewReader(d.rewrite(m.packing(blob, 0))))[:16]
}

// notePacking keeps a digest of the packing of each archive that masking has changed.
func (m *masks) notePacking(raw, masked *Observation) {
	before := slices.Collect(observe.Slots(raw))
	for i, s := range slices.Collect(observe.Slots(masked)) {
		if old := before[i].Content; old != nil && archiveFormat(old.Bytes) != "" && !old.Equal(*s.Content) {
			masked.Facts.Packing = append(masked.Facts.Packing, observe.Field{Name: s.Spot.String(), Value: m.packingDigest(old.Bytes, raw.Facts)})
		}
	}
}

// packedOtherwise is differingArchives for a frozen side and a live one. It can tell
// only once, before the live side is masked.
func (p *pair) packedOtherwise() (packed []counterparts) {
	for side, frozen := range p.sides {
		stored := frozen.Facts.Packing
		if frozen.Facts.Packing = nil; len(stored) == 0 {
			continue
		}
		for _, c := range p.contents(Rule{}, true) {
			digest := observe.Lookup(stored, c.Spot.String())
			if live := c.content[1-side]; digest != "" && c.paired() && archiveFormat(live.Bytes) != "" && p.masks.packingDigest(live.Bytes, p.sides[1-side].Facts) != digest {
				packed = append(packed, c)
			}
		}
	}
	return packed
}
