package differ

import (
	"fmt"
	"hash/maphash"
	"strconv"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
)

// sequence compares a channel that lists what a side sent, in order: requests or calls.
type sequence[T any] struct {
	// noun names an item, and verb says what a side did with it.
	channel, noun, verb string
	// route is what tends to stay when an item changes, and subject the same without a case's data.
	route, subject, digest, step func(*T) string
	describe                     func(*T) *string
	// likeness is as in sequences.
	likeness func(a, b *T) float64
	// item compares two items that belong together.
	item func(s site, a, b, again *T)
}

func (q sequence[T]) pair(a, b []T) *correspondence {
	hashes := func(list []T) []uint64 {
		return collect(0, len(list), func(i int) uint64 { return maphash.String(seed, q.digest(&list[i])) })
	}
	return correspond(sequences{
		a: hashes(a), b: hashes(b),
		identityA: func(i int) uint64 { return maphash.String(seed, q.route(&a[i])) },
		identityB: func(j int) uint64 { return maphash.String(seed, q.route(&b[j])) },
		likeness:  func(i, j int) float64 { return q.likeness(&a[i], &b[j]) },
	})
}

func (q sequence[T]) compare(c *comparison, a, b []T, again *[]T) {
	pairing := q.pair(a, b)
	var varied *variation
	if again != nil {
		varied = vary(q.pair(a, *again))
	}
	// An item is fingerprinted as the nth of its route, which other items do not shift.
	anchors := make([]string, len(a)+1)
	seen := map[string]int{}
	for i := range a {
		route := q.route(&a[i])
		seen[route]++
		anchors[i] = route + " " + strconv.Itoa(seen[route])
	}
	inOtherSteps := func(x, y *T) bool { return y != nil && observe.InOtherSteps(q.step(x), q.step(y)) }
	digest := func(x *T) string {
		if x == nil {
			return ""
		}
		return q.digest(x)
	}

	next := 0
	for _, p := range pairing.list {
		anchor := anchors[next]
		if p.a != absent {
			next++
		}
		x, y := item(a, p.a), item(b, p.b)
		same := x != nil && y != nil && pairing.a[p.a] == pairing.b[p.b]
		if same && !inOtherSteps(x, y) {
			continue
		}
		shown, number := x, p.a+1
		if x == nil {
			shown, number = y, p.b+1
		}
		s := site{channel: q.channel, request: number, anchor: anchor, path: fmt.Sprintf("#%d %s", number, q.route(shown)), subject: q.subject(shown)}
		moved := !same && pairing.moved(p)
		if x != nil && y != nil && !moved {
			var second *T
			if varied != nil {
				second = item(*again, varied.partner[p.a])
			}
			if inOtherSteps(x, y) {
				f := valueFinding(new("in step "+q.step(x)), new("in step "+q.step(y)))
				f.cause, f.Noisy = cause.Named("a "+q.noun+" in another step"), inOtherSteps(x, second)
				c.add(s.within("step"), f)
			}
			if !same {
				q.item(s, x, y, second)
			}
			continue
		}
		f := valueFinding(part(x, q.describe), part(y, q.describe))
		f.identity = []string{digest(x), digest(y)}
		f.cause, f.Noisy = cause.Named(f.presence()+" "+q.noun+" "+s.subject), varied.explains(p, moved)
		if moved {
			f.cause, f.lacking = cause.Named(q.noun+"s in another order"), ""
			f.remark(q.verb + " by both, in another order")
		}
		c.add(s, f)
	}
}

func item[T any](list []T, i int) *T {
	if i == absent {
		return nil
	}
	return &list[i]
}
