package normalize

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// RequestKeys returns a function whose text is the same for requests which are the
// same once normalized, so that a recorded reply can be found. The facts are those
// of the run under way, and of the run that was recorded.
//
// A key can depend on a credential: it is for memory, and must not be kept.
func (m *Masker) RequestKeys(rules []Rule, facts, recorded observe.Facts, o Options) func(observe.Request) string {
	var usable []Rule
	for _, rule := range rules {
		switch {
		case slices.Contains(rule.IgnoreChannel, observe.ChannelTraffic):
			// The requests are not compared, but each still needs its own reply.
		case rule.Tolerance != "" && rule.At != "":
			usable = append(usable, Rule{Mask: rule.At, In: rule.In})
		default:
			usable = append(usable, rule)
		}
	}
	var stored *credentials
	if recorded.Masked {
		stored = newCredentials(labelNames(facts, recorded))
		stored.collectAll(observe.FactSlots(&observe.Facts{Recording: observe.CloneRecording(recorded.Recording)}))
		if !stored.anyMinted() {
			stored = nil
		}
	}
	return func(r observe.Request) string {
		// A recorded request may have been masked already. Its labels are real, and
		// must match those that a live request is about to get.
		p := m.newPair(context.Background(), &Observation{Traffic: []observe.Request{r}, Facts: facts}, &Observation{}, o, recorded)
		p.masks.names, p.masks.spellings, p.replayed = nil, nil, stored
		if err := p.run(usable); err == nil {
			// A rule that fails here fails the comparison too, which reports it.
			r = p.sides[0].Traffic[0]
		}
		r.Fault = ""
		return stableDigest(strings.NewReader(requestText(r)))
	}
}

func stableDigest(r io.Reader) string {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return err.Error()
	}
	return hex.EncodeToString(h.Sum(nil))
}
