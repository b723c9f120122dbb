// Package correlate turns recorded HTTP traffic into cases that replay on a fresh server.
//
// It reads the exchanges once, in order. offer.go indexes the values that each reply
// hands out, link.go finds them in later requests, and state.go adds the requests that
// depend on a write without naming it. write.go makes one case of each group of
// exchanges that were joined.
package correlate

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/secret"
)

// Options say what to make of a recording.
type Options struct {
	// Assets keeps the requests for scripts, styles, images and fonts.
	Assets bool
	// Protos are the files that name the fields of RPC messages.
	Protos []string
}

// Result is the cases of a recording.
type Result struct {
	Cases []*cases.Case
	// Steps counts the requests that became steps, before equal cases were merged.
	Steps int
	// Variables maps each variable that the cases need to its credential. Secrets
	// are those that are long enough to be declared.
	Variables map[string]string
	Secrets   []string
	// Notes say what was left out, and which links could not be inferred.
	Notes []string
}

// A session is one recording while it is read.
type session struct {
	Options
	schema   *codec.Schema
	redactor *secret.Redactor
	offers   offers
	state    state
	counts   Counts
	// doubts are the links that could not be inferred, and doubted their values.
	doubts  []doubt
	doubted map[string]bool
}

// A doubt is a value in a request that may have to come from an earlier reply.
type doubt struct {
	in   *exchange
	text string
}

func newSession(options Options) (*session, error) {
	schema, err := codec.LoadSchema(options.Protos)
	return &session{Options: options, schema: schema, redactor: secret.NewRedactor(), offers: newOffers(), state: newState(), doubted: map[string]bool{}}, err
}

// Cases links the exchanges, which are in the order of their requests.
func Cases(recorded []cases.Exchange, options Options) (*Result, error) {
	s, err := newSession(options)
	if err != nil {
		return nil, err
	}
	list := s.read(recorded)
	for _, x := range list {
		s.link(x)
		s.state.join(x)
		s.index(x)
	}
	s.redactor.EndLearning()
	result := &Result{Steps: len(list)}
	seen := map[string]bool{}
	for _, group := range groups(list) {
		if c := s.write(group); !seen[c.ID] {
			seen[c.ID], result.Cases = true, append(result.Cases, c)
		}
	}
	_, result.Secrets = s.redactor.Names()
	result.Variables, result.Notes = s.redactor.Values(), slices.Concat(s.counts.Lines(), s.doubtNotes())
	return result, nil
}

// read decodes the exchanges that can become steps, and counts the others.
func (s *session) read(recorded []cases.Exchange) (list []*exchange) {
	for i := range recorded {
		x := &exchange{Exchange: &recorded[i]}
		x.group = x
		omitted := x.Omitted
		if omitted == "" && !s.Assets && IsAsset(&x.Proxied) {
			s.counts.Add("left out, as static assets (--assets keeps them)", 1)
			continue
		}
		x.decodeReply()
		if omitted == "" {
			omitted = s.decodeRequest(x)
		}
		// Even a reply that gives no step may hold a credential that another request repeats.
		if s.learnReply(x); omitted != "" {
			s.counts.Add("left out, as "+omitted, 1)
			continue
		}
		list = append(list, x)
	}
	return s.foldPolls(list)
}

func (s *session) doubt(x *exchange, value, format string, args ...any) {
	if !s.doubted[value] {
		text := fmt.Sprintf(format, args...)
		s.doubted[value], s.doubts, x.doubts = true, append(s.doubts, doubt{x, text}), append(x.doubts, text)
	}
}

func (s *session) doubtNotes() (notes []string) {
	const shown = 20
	for _, d := range s.doubts[:min(len(s.doubts), shown)] {
		notes = append(notes, fmt.Sprintf("not linked: case %s, step %s: %s", d.in.caseID, d.in.step.ID, d.text))
	}
	if len(s.doubts) > shown {
		notes = append(notes, fmt.Sprintf("not linked: %d more values, which the notes of their cases name", len(s.doubts)-shown))
	}
	return notes
}

// join puts two exchanges into one case.
func join(a, b *exchange) {
	if a != nil && b != nil {
		a.root().group = b.root()
	}
}

func (x *exchange) root() *exchange {
	for x.group != x {
		x.group, x = x.group.group, x.group.group
	}
	return x
}

// groups returns the exchanges of each case, in the order of their first requests.
func groups(list []*exchange) (all [][]*exchange) {
	place := map[*exchange]int{}
	for _, x := range list {
		i, known := place[x.root()]
		if !known {
			i, place[x.root()], all = len(all), len(all), append(all, nil)
		}
		all[i] = append(all[i], x)
	}
	return all
}

// Counts counts requests by what happened to them. Its zero value is empty.
type Counts struct {
	reasons []string
	By      map[string]int
}

// Add counts n more requests.
func (c *Counts) Add(reason string, n int) {
	// A client chooses the name of an upgrade, so reasons could be without number.
	const most = 50
	if _, known := c.By[reason]; !known && len(c.reasons) >= most {
		reason = "left out for other reasons"
	}
	if c.By == nil {
		c.By = map[string]int{}
	}
	if _, known := c.By[reason]; !known {
		c.reasons = append(c.reasons, reason)
	}
	c.By[reason] += n
}

// Lines returns a line for each reason.
func (c *Counts) Lines() (lines []string) {
	for _, reason := range c.reasons {
		lines = append(lines, reason+": "+phrase.Count(c.By[reason], "request"))
	}
	return lines
}
