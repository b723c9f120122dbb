package differ

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

func filePath(f *observe.File) string { return f.Path }

func (c *comparison) files(a, b, again *observe.Observation) {
	var second map[string]*observe.File
	var unstable map[string]bool
	if again != nil {
		second, unstable = index(again.Files, filePath), c.unstableFiles(a.Files, b.Files, again.Files)
	}
	// What a missing or extra folder holds is missing or extra for the same cause.
	folders := map[string]cause.Cause{}
	moved := c.movedFiles(a.Files, b.Files)
	for x, y := range byName(a.Files, b.Files, filePath) {
		if x != nil && y != nil {
			c.file(x, y, second[x.Path])
			continue
		}
		only := cmp.Or(x, y)
		f := valueFinding(part(x, c.describeFile), part(y, c.describeFile))
		f.identity = []string{f.presence(), string(only.Type), mode(only), only.Target, c.contentDigest(only.Content)}
		why, inherited := folders[path.Dir(only.Path)]
		if elsewhere, ok := moved[only.Path]; ok && !inherited {
			why, f.lacking = elsewhere, ""
		} else if !inherited {
			why = cause.Named(fmt.Sprintf("%s %s %s", f.presence(), only.Type, c.given.FilePattern(only.Path)))
		}
		if only.Type == observe.Dir {
			folders[only.Path] = why
		}
		f.cause, f.Noisy = why, unstable[only.Path]
		c.add(fileSite(only), f)
	}
}

func fileSite(f *observe.File) site {
	return site{channel: observe.ChannelFiles, name: f.Path, path: f.Path, anchor: f.Path}
}

func (c *comparison) file(a, b, again *observe.File) {
	s := fileSite(a)
	if a.Type != b.Type {
		f := valueFinding(c.describeFile(a), c.describeFile(b))
		f.identity = append(f.identity, c.contentDigest(a.Content), c.contentDigest(b.Content))
		f.Path, f.Category, f.cause = "type", Shape, cause.Versus(string(a.Type), string(b.Type))
		f.Noisy = again != nil && again.Type != a.Type
		c.add(s, f)
		return
	}
	compareRecords(c, s, metadataOf(a), metadataOf(b), part(again, metadataOf), func(name string, f *finding) {
		switch name {
		case "mode":
			f.cause = cause.Versus(f.Oracle, f.Candidate).About("mode")
		case "mtime":
			f.cause = cause.Versus(timeKind(f.Oracle), timeKind(f.Candidate)).About("mtime")
		case "hardlink":
			f.cause = cause.Named("hard links")
		default:
			f.cause = cause.Named("link target")
		}
	})
	c.content(s, a.Content, b.Content, part(again, func(f *observe.File) *observe.Content { return &f.Content }))
}

func timeKind(modified string) string {
	if modified == observe.ModifiedNow {
		return modified
	}
	return "a fixed time"
}

func mode(f *observe.File) string { return fmt.Sprintf("%04o", f.Mode) }

func (c *comparison) describeFile(f *observe.File) *string {
	text := fmt.Sprintf("%s, mode %s", f.Type, mode(f))
	switch f.Type {
	case observe.Link:
		text = "link to " + f.Target
	case observe.Regular:
		if preview := c.preview(f.Content); preview == "" {
			text += ", empty"
		} else {
			text += ": " + preview
		}
	}
	return &text
}

// unstableFiles returns the paths, among those that only one of a and b has,
// that the oracle's own variation accounts for: entries that come and go, and
// entries that are the same but for the part of their name that varies.
func (c *comparison) unstableFiles(a, b, again []observe.File) map[string]bool {
	inA, inB, inAgain := index(a, filePath), index(b, filePath), index(again, filePath)
	without := func(files []observe.File, others ...map[string]*observe.File) (list []*observe.File) {
		for i, f := range files {
			if !slices.ContainsFunc(others, func(m map[string]*observe.File) bool { return m[f.Path] != nil }) {
				list = append(list, &files[i])
			}
		}
		return list
	}
	unstable := map[string]bool{}
	extra, fresh := without(b, inA), without(again, inA)
	for _, f := range extra {
		unstable[f.Path] = inAgain[f.Path] != nil
	}
	// The search is quadratic where names do not sort alike. What it leaves
	// unexplained stays a difference.
	tries := 100_000
	for _, gone := range without(a, inB, inAgain) {
		if tries -= len(fresh) / 16; tries < 0 {
			break
		}
		renamed := closestFile(gone, fresh)
		if renamed == nil {
			unstable[gone.Path] = true
			continue
		}
		for i, f := range extra {
			if tries--; noisyText(gone.Path, f.Path, renamed.Path) && c.onlyNoise(gone, f, renamed) {
				unstable[gone.Path], unstable[f.Path] = true, true
				extra = slices.Delete(extra, i, i+1)
				break
			}
		}
	}
	return unstable
}

// closestFile returns the entry that is most likely to be f under another name.
func closestFile(f *observe.File, others []*observe.File) (closest *observe.File) {
	best := -1.0
	for _, other := range others {
		if other.Type != f.Type || strings.Count(other.Path, "/") != strings.Count(f.Path, "/") {
			continue
		}
		score := textdiff.Overlap(textdiff.Tokens(f.Path), textdiff.Tokens(other.Path))
		if f.Content.Equal(other.Content) {
			score += 0.5
		}
		if score > best {
			closest, best = other, score
		}
	}
	return closest
}

func (c *comparison) onlyNoise(a, b, again *observe.File) bool {
	trial := comparison{given: c.given}
	trial.file(a, b, again)
	trial.endSection()
	c.Fail(trial.Err)
	return !slices.ContainsFunc(trial.list, func(d Difference) bool { return !d.Noisy })
}

// movedFiles finds the files that the candidate wrote under another path, by
// content that only one missing and one extra file have. It maps both paths to the cause.
func (c *comparison) movedFiles(a, b []observe.File) map[string]cause.Cause {
	var missing, extra []*observe.File
	for x, y := range byName(a, b, filePath) {
		if y == nil && x.Type == observe.Regular {
			missing = append(missing, x)
		} else if x == nil && y.Type == observe.Regular {
			extra = append(extra, y)
		}
	}
	if len(missing) == 0 || len(extra) == 0 {
		return nil
	}
	byContent := func(files []*observe.File) map[string][]string {
		paths := map[string][]string{}
		for _, f := range files {
			if f.Content.Data != nil || f.Content.Bytes.Len() > 0 {
				digest := c.contentDigest(f.Content)
				paths[digest] = append(paths[digest], f.Path)
			}
		}
		return paths
	}
	moved, arrived := map[string]cause.Cause{}, byContent(extra)
	for digest, from := range byContent(missing) {
		if to := arrived[digest]; len(from) == 1 && len(to) == 1 {
			why := c.given.OfMove(from[0], to[0])
			moved[from[0]], moved[to[0]] = why, why
		}
	}
	return moved
}
