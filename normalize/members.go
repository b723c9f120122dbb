package normalize

import (
	"fmt"
	"path"
	"strconv"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// formatArchive is the format of a content that has been unpacked.
const formatArchive = "archive"

// memberMark ends the name of an archive in the path of a member: out.zip!/a.txt.
const memberMark = "!"

// openArchives is the archives preset. The members of a file become files, so
// that every other rule reaches them; those of a stream or body become data.
func (p *pair) openArchives(r *compiled) error {
	for side, o := range p.sides {
		var members []observe.File
		for s := range slots(o) {
			if s.content == nil || s.content.Data != nil || !r.covers(s.spot) {
				continue
			}
			packed := *s.content
			list, err := p.unpack(s.content, s.name, 0)
			if err != nil {
				return fmt.Errorf("opening %s: %w", s.spot, err)
			}
			if s.content.Format != formatArchive {
				continue
			}
			p.ledger.note(side, s.spot, "", fmt.Sprintf("an archive of %d bytes", packed.Bytes.Len()), digestContent(packed), formatArchive)
			if s.channel == observe.ChannelFiles {
				members = append(members, list...)
			} else if err := membersAsData(s.content, len(s.name+memberMark+"/"), list); err != nil {
				return err
			}
		}
		o.Files = append(o.Files, members...)
	}
	return nil
}

// unpack replaces an archive's content with the name of its format, and returns
// its members. A damaged archive stays as it is, and is compared as bytes.
func (p *pair) unpack(c *observe.Content, name string, depth int) ([]observe.File, error) {
	if depth == deepestArchive {
		return nil, nil
	}
	a, err := p.masks.open(c.Bytes)
	if err != nil || a == nil || a.damaged {
		return nil, err
	}
	format := a.format
	if a.compressed() {
		// The name in a gzip header is that of the input, and often a temporary one.
		a.members[0].Path = "content"
		if archiveFormat(a.members[0].Content.Bytes) == "tar" {
			inner, err := p.masks.open(a.members[0].Content.Bytes)
			if err != nil {
				return nil, err
			}
			if !inner.damaged {
				a, format = inner, "tar+"+format
			}
		}
	}
	if a.unended {
		format = "unfinished " + format
	}
	*c = observe.Text("<" + format + " archive>\n")
	c.Format = formatArchive
	var files []observe.File
	seen := map[string]int{}
	for _, m := range a.members {
		f := m.File
		if f.Path = path.Clean(f.Path); f.Path == "." && f.Type == observe.Dir {
			continue
		}
		// The last of two members with one name wins on extraction, so their order counts.
		if seen[f.Path]++; seen[f.Path] > 1 {
			f.Path += "#" + strconv.Itoa(seen[f.Path])
		}
		f.Path = name + memberMark + "/" + f.Path
		if m.zip != nil && f.Type == observe.Link {
			target, err := f.Content.Bytes.Bytes()
			if err != nil {
				return nil, err
			}
			f.Target, f.Content = string(target), observe.Content{}
		}
		inner, err := p.unpack(&f.Content, f.Path, depth+1)
		if err != nil {
			return nil, err
		}
		files = append(append(files, f), inner...)
	}
	return files, nil
}

func membersAsData(c *observe.Content, prefix int, members []observe.File) error {
	format, err := c.Bytes.Bytes()
	if err != nil {
		return err
	}
	byName := codec.NewObject()
	for _, f := range members {
		content, err := f.Content.Bytes.Bytes()
		if err != nil {
			return err
		}
		byName.Add(f.Path[prefix:], codec.NewObject().
			Add("type", codec.NewString(string(f.Type))).
			Add("mode", codec.NewString(fmt.Sprintf("%04o", f.Mode))).
			Add("target", codec.NewString(f.Target)).
			Add("content", codec.NewString(string(content))))
	}
	setData(c, codec.NewObject().Add("format", codec.NewString(string(format))).Add("members", byName))
	return nil
}
