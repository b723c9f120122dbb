package observe

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// Equal reports whether two observations agree on every compared field.
func Equal(a, b *Observation) bool {
	return slices.EqualFunc(a.Steps, b.Steps, Step.Equal) &&
		slices.EqualFunc(a.Files, b.Files, File.Equal) &&
		slices.EqualFunc(a.Traffic, b.Traffic, Request.Equal) &&
		slices.EqualFunc(a.State, b.State, func(x, y State) bool {
			return x.Name == y.Name && x.Content.Equal(y.Content)
		})
}

// Equal compares by Data when both have it, and by Bytes when neither has.
func (c Content) Equal(other Content) bool {
	if c.Data != nil || other.Data != nil {
		return codec.Equal(c.Data, other.Data)
	}
	return c.Bytes.Equal(other.Bytes)
}

// Equal compares the exit, the streams and the response. Steps are paired by
// their place in a case, so the ID is only a name.
func (s Step) Equal(other Step) bool {
	return s.Exit == other.Exit && s.Stdout.Equal(other.Stdout) && s.Stderr.Equal(other.Stderr) &&
		s.Response.Equal(other.Response)
}

// Equal compares every field. No response equals only no response.
func (r *Response) Equal(other *Response) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Status == other.Status && r.Code == other.Code && r.Message == other.Message &&
		EqualFields(r.Header, other.Header) && EqualFields(r.Trailer, other.Trailer) &&
		r.Body.Equal(other.Body) && r.Notifications.Equal(other.Notifications)
}

// Equal compares every field.
func (f File) Equal(other File) bool {
	return f.Path == other.Path && f.Type == other.Type && f.Mode == other.Mode &&
		f.Target == other.Target && f.Content.Equal(other.Content)
}

// Equal compares what was sent, and not how the stub answered.
func (r Request) Equal(other Request) bool {
	return r.Method == other.Method && r.Origin == other.Origin && r.Path == other.Path && r.Fault == other.Fault &&
		EqualFields(r.Query, other.Query) && EqualFields(r.Header, other.Header) &&
		EqualFields(r.Trailer, other.Trailer) && r.Body.Equal(other.Body)
}

// EqualFields reports whether each name has the same values in the same order.
func EqualFields(a, b []Field) bool {
	if len(a) != len(b) {
		return false
	}
	return slices.Equal(a, b) || slices.Equal(sortFields(slices.Clone(a)), sortFields(slices.Clone(b)))
}

func sortFields(fields []Field) []Field {
	slices.SortStableFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return fields
}
