package normalize

import (
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
)

// fileDetails are what "compare_files" can ask for.
var fileDetails = []string{observe.DetailTime, observe.DetailHardLinks}

// dropFileDetails removes the times and hard links that no rule asks to compare.
func (p *pair) dropFileDetails(rules []*compiled) {
	for _, o := range p.sides {
		for i := range o.Files {
			f := &o.Files[i]
			asked := func(detail string) bool {
				return slices.ContainsFunc(rules, func(r *compiled) bool {
					return slices.Contains(r.CompareFiles, detail) && r.covers(observe.Spot{Channel: observe.ChannelFiles, Name: f.Path})
				})
			}
			if f.Modified != "" && !asked(observe.DetailTime) {
				f.Modified = ""
			}
			if f.HardLink != "" && !asked(observe.DetailHardLinks) {
				f.HardLink = ""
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
