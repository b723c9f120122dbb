package normalize

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
)

// fileDetails are what "compare_files" can ask for.
var fileDetails = []string{observe.DetailTime, observe.DetailHardLinks}

// comparesDetail reports whether a rule asks to compare a detail of a file.
func comparesDetail(rules []*compiled, detail string, f *observe.File) bool {
	return slices.ContainsFunc(rules, func(r *compiled) bool {
		return slices.Contains(r.CompareFiles, detail) && r.covers(observe.Spot{Channel: observe.ChannelFiles, Name: f.Path})
	})
}

// dropFileDetails removes the times that no rule asks to compare.
func (p *pair) dropFileDetails(rules []*compiled) {
	for _, o := range p.sides {
		for i := range o.Files {
			if f := &o.Files[i]; f.Modified != "" && !comparesDetail(rules, observe.DetailTime, f) {
				f.Modified = ""
			}
		}
	}
}

// settleHardLinks names each linked file anew, among the names that the rules have left. A name
// that no rule asks about comes first, so that a link to it shows on the name that is compared.
func (p *pair) settleHardLinks(rules []*compiled) {
	for _, o := range p.sides {
		linked := map[string][]*observe.File{}
		for _, f := range o.Files {
			if f.HardLink != "" {
				linked[f.HardLink] = nil
			}
		}
		for i := range o.Files {
			f := &o.Files[i]
			first := cmp.Or(f.HardLink, f.Path)
			if names, ok := linked[first]; ok {
				linked[first] = append(names, f)
			}
		}
		for _, names := range linked {
			unasked := func(f *observe.File) bool { return !comparesDetail(rules, observe.DetailHardLinks, f) }
			first := names[max(slices.IndexFunc(names, unasked), 0)]
			for _, f := range names {
				if f.HardLink = first.Path; f == first || unasked(f) {
					f.HardLink = ""
				}
			}
		}
	}
}

// compareFiles only notes whether the rule has files to work on. It hides nothing.
func (p *pair) compareFiles(r *compiled) {
	for _, f := range slices.Concat(p.sides[0].Files, p.sides[1].Files) {
		p.changes.matched = p.changes.matched || r.covers(observe.Spot{Channel: observe.ChannelFiles, Name: f.Path})
	}
}
