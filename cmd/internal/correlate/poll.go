package correlate

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

// foldPolls makes one step of each read that was repeated until its reply changed,
// with no write in between. The step is the last of those reads.
func (s *session) foldPolls(list []*exchange) []*exchange {
	folded := map[*exchange]bool{}
	runs := map[string][]*exchange{}
	endRuns := func() {
		for _, run := range runs {
			if fold(run) {
				for _, x := range run[:len(run)-1] {
					folded[x] = true
				}
			}
		}
		runs = map[string][]*exchange{}
	}
	for _, x := range list {
		if !x.reads() {
			endRuns()
		} else if x.Status != http.StatusNotModified {
			key := []string{x.Method, x.Target, string(x.Body), x.Header.Get("Accept"), x.Header.Get("Range")}
			for name, values := range x.Header {
				if secret.IsHeader(name) {
					key = append(key, values...)
				}
			}
			slices.Sort(key[5:])
			runs[strings.Join(key, "\n")] = append(runs[strings.Join(key, "\n")], x)
		}
	}
	if endRuns(); len(folded) > 0 {
		s.counts.Add(`folded into "eventually", as polling`, len(folded))
	}
	return slices.DeleteFunc(list, func(x *exchange) bool { return folded[x] })
}

// fold gives the last of equal reads the condition that the client waited for, if it finds one.
func fold(run []*exchange) bool {
	first, last := run[0], run[len(run)-1]
	if len(run) < 2 || last.ending() == "" || !last.succeeded() && last.Status != http.StatusNotFound && last.Status != http.StatusGone {
		return false
	}
	want := &cases.Expect{Status: []string{last.ending()}}
	if first.ending() == last.ending() {
		changed := awaited(run)
		if changed == nil {
			return false
		}
		want.Body = &expect.Text{JSON: []expect.JSON{{Path: changed.path, Equals: mapStrings(changed.Value, placeholder.Literal)}}}
	}
	last.step.Expect, last.step.Eventually = want, max(10*time.Second, 5*last.Started.Sub(first.Started).Round(time.Second))
	return true
}

// awaited returns the word or flag that the last reply has and the first has not. A
// key such as "status" shows that; any other must have held still until the change.
func awaited(run []*exchange) (found *leaf) {
	valuesOf := func(x *exchange) map[string]string {
		values := map[string]string{}
		walk(leaf{Value: x.data, path: "$"}, func(l leaf) { values[l.path] = l.Text })
		return values
	}
	first, second := valuesOf(run[0]), valuesOf(run[1])
	named := false
	walk(leaf{Value: run[len(run)-1].data, path: "$"}, func(l leaf) {
		isWord := l.Kind == codec.Bool || l.Kind == codec.String && l.Text != "" && len(l.Text) <= 24 && !strings.ContainsAny(l.Text, digits+" ") && !secret.IsCredential(l.key, l.Text)
		isState := slices.ContainsFunc(secret.Words(l.key), func(word string) bool {
			return slices.Contains([]string{"status", "state", "phase", "done", "ready", "complete", "completed", "finished"}, word)
		})
		if before, had := first[l.path]; isWord && before != l.Text && !named && (isState || found == nil && had && len(run) > 2 && second[l.path] == before) {
			found, named = &l, isState
		}
	})
	return found
}
