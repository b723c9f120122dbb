package cause

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// Segment is a step of a JSONPath: an item, or a member if Index is negative.
type Segment struct {
	Key   string
	Index int
	// Repeat counts the earlier members with this key.
	Repeat int
}

// Place names a place in a subject's data, without indexes and without keys that are data.
// Other cases may show that any key but the last is data, as in a map from names to records.
func Place(subject string, path []Segment) Cause {
	prefix := "$"
	if subject != "" {
		prefix = subject + " $"
	}
	var key strings.Builder
	var fallback string
	for i, s := range path {
		last := i == len(path)-1
		switch {
		case s.Index >= 0:
			key.WriteString("[*]")
		case last && isNumberedField(s.Key):
			fallback = prefix + unmarked(key.String()) + ".*"
			key.WriteString(codec.ChildPath("", s.Key))
		case isDataKey(s.Key):
			key.WriteString(".*")
		default:
			name, dotted := strings.CutPrefix(codec.ChildPath("", s.Key), ".")
			if dotted {
				key.WriteByte('.')
			}
			if last {
				key.WriteString(fixedOpen + name + fixedClose)
			} else {
				key.WriteString(slot(name))
			}
		}
	}
	why := Named(prefix + key.String())
	why.fallback = fallback
	return why
}

// Prefixed puts a word such as "missing" before a place.
func (c Cause) Prefixed(word string) Cause {
	prefixed := Named(word + " " + c.key)
	if c.fallback != "" {
		prefixed.fallback = word + " " + c.fallback
	}
	return prefixed
}

// RenamedTo says that the candidate has the member at a place under another name.
func (c Cause) RenamedTo(name string) Cause { return Named(c.key + " is named " + quoted(name)) }

// Renames pairs missing members with extra ones that are spelt alike, or that
// alone have the same value. It maps both names to the pair, and changes its arguments.
func Renames(missing, extra []codec.Member) map[string][2]string {
	const fewMembers = 32
	isData := func(m codec.Member) bool { return isDataKey(m.Key) }
	missing, extra = slices.DeleteFunc(missing, isData), slices.DeleteFunc(extra, isData)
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

// isDataKey reports whether a key of an object is an id, a date, an address or
// a path rather than the name of a field.
func isDataKey(key string) bool {
	name := strings.ToLower(key)
	for _, term := range [...]string{"sha1", "sha256", "sha512", "md5", "crc32", "ipv4", "ipv6", "base64", "utf8", "oauth2"} {
		name = strings.ReplaceAll(name, term, "")
	}
	return textdiff.HasDigit(name) || strings.ContainsAny(strings.TrimPrefix(name, "@"), "/@")
}

// isNumberedField reports whether a key with digits reads as well as the name of
// a field, such as line2 or p95, as it does as an id.
func isNumberedField(key string) bool {
	stem := strings.TrimRight(key, "0123456789")
	digits := len(key) - len(stem)
	return digits > 0 && digits <= 2 && !isDataKey(stem) && (len(stem) >= 3 || stem == "p" && digits == 2)
}

// segmentPattern returns a star for a segment of a path that is data.
func (v *Vocabulary) segmentPattern(segment string) string {
	version := len(segment) > 1 && segment[0] == 'v' && unicode.IsDigit(rune(segment[1])) && len(segment) < 10
	// A dotted name in which only a version has digits is that of an RPC service.
	if version || strings.Contains(segment, ".v") {
		return segment
	}
	if textdiff.HasDigit(segment) || v.has(segment) || strings.ContainsAny(segment, "%<") {
		return "*"
	}
	return segment
}

// RoutePattern returns the path of a request without its ids.
func (v *Vocabulary) RoutePattern(route string) string {
	segments := strings.Split(route, "/")
	for i, segment := range segments {
		// An id follows the name of its collection, even if the case gave that too.
		if i > 1 && segments[i-1] != "*" && !textdiff.HasDigit(segments[i-1]) || !v.has(segment) || textdiff.HasDigit(segment) {
			segments[i] = v.segmentPattern(segment)
		}
	}
	return strings.Join(segments, "/")
}

// OfRoute names the segments in which the paths of two requests differ.
func (v *Vocabulary) OfRoute(a, b string) Cause {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	s := textdiff.Trim(x, y, textdiff.Span{A0: 0, A1: len(x), B0: 0, B1: len(y)})
	pattern := func(segments []string) (text string) {
		for _, segment := range segments {
			text += "/" + v.segmentPattern(segment)
		}
		return text
	}
	from, to := pattern(x[s.A0:s.A1]), pattern(y[s.B0:s.B1])
	if from == to {
		return Named("an id in the path " + v.RoutePattern(a))
	}
	return Versus(quoted(from), quoted(to)).About("path")
}

// FilePattern returns the path of a file without the parts that vary by case.
// The name before an extension is taken to be one.
func (v *Vocabulary) FilePattern(file string) string {
	segments := strings.Split(file, "/")
	for i, segment := range segments {
		if extension := path.Ext(segment); i == len(segments)-1 && extension != "" && extension != segment && !textdiff.HasDigit(extension) {
			segments[i] = "*" + fixedOpen + extension + fixedClose
		} else {
			segments[i] = template(v.terms(strings.TrimPrefix(segment, ".")))
			if strings.HasPrefix(segment, ".") {
				segments[i] = "." + segments[i]
			} else if segments[i] == segment && segment != "~" {
				segments[i] = slot(segment)
			}
		}
	}
	return strings.Join(segments, "/")
}

// OfMove names the cause of a file that the candidate wrote under another path.
func (v *Vocabulary) OfMove(from, to string) Cause {
	if path.Dir(from) == path.Dir(to) && path.Ext(from) == path.Ext(to) {
		return Named(v.FilePattern(from) + " has another name")
	}
	return Named(v.FilePattern(from) + " is written as " + v.FilePattern(to))
}
