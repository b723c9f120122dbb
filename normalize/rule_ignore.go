package normalize

import (
	"fmt"
	"hash/maphash"
	"path"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/internal/observe"
)

func (p *pair) ignoreFiles(r *compiled) {
	var emptied [2]map[string]bool
	for side, o := range p.sides {
		emptied[side] = map[string]bool{}
		o.Files = slices.DeleteFunc(o.Files, func(f observe.File) bool {
			if !slices.ContainsFunc(r.IgnoreFiles, func(glob string) bool { return matchFile(glob, f.Path) }) {
				return false
			}
			p.noteFile(side, f)
			markFolders(emptied[side], f.Path, true)
			return true
		})
	}
	// A folder that one side made only to hold ignored files goes with them.
	for side, o := range p.sides {
		for _, f := range o.Files {
			if !emptied[side][f.Path] {
				markFolders(emptied[side], f.Path, false)
			}
		}
		shared := map[string]bool{}
		for _, f := range p.sides[1-side].Files {
			shared[f.Path] = true
		}
		o.Files = slices.DeleteFunc(o.Files, func(f observe.File) bool {
			return f.Type == observe.Dir && emptied[side][f.Path] && !shared[f.Path]
		})
	}
}

// ignoreModes takes the permissions from the files that match.
func (p *pair) ignoreModes(r *compiled) {
	for side, o := range p.sides {
		for i, f := range o.Files {
			if slices.ContainsFunc(r.IgnoreModes, func(glob string) bool { return matchFile(glob, f.Path) }) {
				p.changes.noteText(side, observe.Spot{Channel: observe.ChannelFiles, Name: f.Path}, "mode", fmt.Sprintf("%04o", f.Mode), "mode")
				o.Files[i].Mode = 0
			}
		}
	}
}

func markFolders(marks map[string]bool, file string, mark bool) {
	for dir := path.Dir(file); dir != "." && dir != "~" && dir != "/"; dir = path.Dir(dir) {
		marks[dir] = mark
	}
}

func (p *pair) noteFile(side int, f observe.File) {
	excerpt := headOf(f.Content.Bytes)
	if excerpt == "" && f.Type != observe.Dir && f.Type != observe.Link {
		excerpt = "(an empty " + string(f.Type) + ")"
	} else if excerpt == "" {
		excerpt = observe.JoinWords(string(f.Type), f.Target)
	}
	type identity struct {
		kind    observe.FileType
		mode    uint32
		target  string
		content uint64
	}
	digest := maphash.Comparable(digestSeed, identity{f.Type, f.Mode, f.Target + f.Modified + f.HardLink, digestContent(f.Content)})
	p.changes.note(side, observe.Spot{Channel: observe.ChannelFiles, Name: f.Path}, "", excerpt, digest, "")
}

func (p *pair) ignoreChannels(r *compiled) {
	for side, o := range p.sides {
		for _, channel := range r.IgnoreChannel {
			if channel == observe.ChannelExit {
				p.ignoreExits(side, o)
				continue
			}
			p.noteChannel(side, o, channel)
			observe.Clear(o, channel)
		}
	}
}

// ignoreExits keeps a timeout or a limit, which says that output is missing.
func (p *pair) ignoreExits(side int, o *Observation) {
	for i := range o.Steps {
		if step := &o.Steps[i]; step.Exit.Complete() {
			p.changes.noteText(side, observe.Spot{Channel: observe.ChannelExit, Step: step.ID}, "", step.Exit.String(), "")
			step.Exit = observe.Exit{}
		}
	}
}

// noteChannel notes all that a channel holds: a file, a request or a response as
// one item, and anything else slot by slot.
func (p *pair) noteChannel(side int, o *Observation, channel string) {
	switch channel {
	case observe.ChannelFiles:
		for _, f := range o.Files {
			p.noteFile(side, f)
		}
	case observe.ChannelTraffic:
		for i, r := range o.Traffic {
			p.changes.note(side, observe.RequestSpot(i), "", observe.RequestLine(r), maphash.String(digestSeed, requestText(r)+r.Step), "")
		}
	case observe.ChannelCalls:
		for i, c := range o.Calls {
			p.changes.note(side, observe.CallSpot(i), "", c.Line(), maphash.String(digestSeed, callText(c)+c.Step), "")
		}
	case observe.ChannelResponse:
		for _, step := range o.Steps {
			if r := step.Response; r != nil {
				status := observe.JoinWords(strconv.Itoa(r.Status), r.Code, r.Message)
				whole := requestText(observe.Request{Method: status, Header: r.Header, Trailer: r.Trailer, Body: r.Body}) + contentText(r.Notifications)
				p.changes.note(side, observe.Spot{Channel: channel, Step: step.ID}, "", status+" "+headOf(r.Body.Bytes), maphash.String(digestSeed, whole), "")
			}
		}
	default:
		for s := range observe.ChannelSlots(o, channel) {
			if c := s.Content; c == nil {
				p.changes.noteText(side, s.Spot, "", *s.Text, "")
			} else if c.Bytes.Len() > 0 || c.Data != nil {
				p.changes.noteContent(side, s.Spot, *c, "")
			}
		}
	}
}
