package normalize

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// sentPrefix starts the placeholder, in a frozen reference, of a credential that a
// step sent. A live side must show what it was sent in the same places.
const sentPrefix = "lockstep-sent-"

func (c *credentials) addSent(f observe.Facts) {
	for _, sent := range f.Sent {
		c.add(sent.Value)
	}
}

// sentPlaceholders names each credential after the header or parameter that
// carried it, so that its placeholder is the same in every run of the case.
func sentPlaceholders(f observe.Facts) (*credentials, placeholders) {
	found, names, counts := newCredentials(nil), placeholders{}, map[string]int{}
	for _, sent := range f.Sent {
		name := strings.Join(secret.Words(sent.Name), "-")
		if name != "" && names[sent.Value] == "" {
			counts[name]++
			names[sent.Value] = sentPrefix + name + "-" + strconv.Itoa(counts[name])
			found.add(sent.Value)
		}
	}
	return found, names
}

// freezeSent replaces the credentials that were sent and are not written in the suite.
func freezeSent(with slotMasker, o *observe.Observation, literal func(string) bool) error {
	found, names := sentPlaceholders(o.Facts)
	o.Facts.Sent = nil
	found.values = slices.DeleteFunc(found.values, func(value string) bool {
		return (&origins{literal: literal}).isPublic(value, "Basic "+value)
	})
	if len(found.values) == 0 {
		return nil
	}
	// A replay finds its reply by the request, and cannot know what a later run will send.
	d := found.dictionary(names.naming)
	var forwarded error
	err := with.maskSlots(observe.FactSlots(&o.Facts), d, func(s observe.Spot, _, _ string, _ edit) {
		if s.Channel == observe.ChannelTraffic {
			forwarded = errors.New(`a credential that a step sent is passed on to the upstream; give it in a variable listed under "secrets"`)
		}
	})
	return cmp.Or(err, forwarded, with.maskSlots(observe.Slots(o), d, nil))
}

// collectSent adds the credentials that either side was sent. Beside a frozen
// side, a live side first gets the placeholders that the frozen one has.
func (p *pair) collectSent() error {
	for side, live := range p.sides {
		frozen := p.sides[1-side]
		if len(live.Facts.Sent) == 0 || live.Facts.Masked || !frozen.Facts.Masked {
			continue
		}
		found, names := sentPlaceholders(live.Facts)
		var wanted []pattern
		for _, value := range found.values {
			wanted = append(wanted, pattern{text: names[value], verbatim: names[value]})
		}
		stored := map[string]bool{}
		note := func(_ observe.Spot, _, _ string, e edit) { stored[e.text] = true }
		if err := p.masks.maskSlots(observe.Slots(observe.Clone(frozen)), newDictionary(wanted), note); err != nil {
			return err
		}
		// A placeholder is numbered in place of its value, so a pin holds live and frozen.
		for _, sent := range live.Facts.Sent {
			if name := names[sent.Value]; stored[name] {
				p.credentials.add(name)
			} else {
				p.credentials.add(sent.Value)
			}
		}
		found.values = slices.DeleteFunc(found.values, func(value string) bool { return !stored[names[value]] })
		if err := p.masks.maskSlots(observe.AllSlots(live), found.dictionary(names.naming), nil); err != nil {
			return err
		}
	}
	for _, f := range p.runs {
		p.credentials.addSent(f)
	}
	return nil
}
