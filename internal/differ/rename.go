package differ

import (
	"path"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// renames finds the members that the candidate has under another name: one that
// is spelt alike, or the only one with the same value. Both names lead to the pair.
func renames(a, b []codec.Member, pairs []memberPair) map[string][2]string {
	const fewMembers = 32
	var missing, extra []codec.Member
	for _, p := range pairs {
		if p.b == absent && !isDataKey(a[p.a].Key) {
			missing = append(missing, a[p.a])
		} else if p.a == absent && !isDataKey(b[p.b].Key) {
			extra = append(extra, b[p.b])
		}
	}
	if len(missing) == 0 || len(extra) == 0 || len(missing)+len(extra) > fewMembers {
		return nil
	}
	bare := strings.NewReplacer("_", "", "-", "")
	speltAlike := func(x, y codec.Member) bool { return strings.EqualFold(bare.Replace(x.Key), bare.Replace(y.Key)) }
	sameValue := func(x, y codec.Member) bool { return codec.Equal(x.Value, y.Value) }
	renamed := map[string][2]string{}
	for _, alike := range []func(x, y codec.Member) bool{speltAlike, sameValue} {
		matches := func(m codec.Member, others []codec.Member) []codec.Member {
			return slices.DeleteFunc(slices.Clone(others), func(o codec.Member) bool {
				_, taken := renamed[o.Key]
				return taken || !alike(m, o)
			})
		}
		for _, old := range missing {
			if found := matches(old, extra); len(found) == 1 {
				if back := matches(found[0], missing); len(back) == 1 && back[0].Key == old.Key {
					names := [2]string{old.Key, found[0].Key}
					renamed[names[0]], renamed[names[1]] = names, names
				}
			}
		}
	}
	return renamed
}

// movedFiles finds the files that the candidate wrote under another path, by
// content that only one missing and one extra file have. Both paths lead to the cause.
func (c *comparison) movedFiles(a, b []observe.File) map[string]cause {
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
	moved, arrived := map[string]cause{}, byContent(extra)
	for digest, from := range byContent(missing) {
		if to := arrived[digest]; len(from) == 1 && len(to) == 1 {
			why := named(c.given.filePattern(from[0]) + " is written as " + c.given.filePattern(to[0]))
			if path.Dir(from[0]) == path.Dir(to[0]) && path.Ext(from[0]) == path.Ext(to[0]) {
				why = named(c.given.filePattern(from[0]) + " has another name")
			}
			moved[from[0]], moved[to[0]] = why, why
		}
	}
	return moved
}
