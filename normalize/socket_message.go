package normalize

import (
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// A WebSocket message that is not UTF-8 is data in base64. Its bytes are masked as those of
// a binary body are, since a search of that text misses what was compressed or encoded before.

// packingKey is added to a message that is an archive, when masking has packed it again.
// Its value keeps two messages different that were packed differently.
const packingKey = "(packing)"

// maskMessage returns v itself unless it is a message in base64 whose bytes have a match.
func (c slotMasker) maskMessage(v *codec.Value, d *dictionary, onEdit editHook) (*codec.Value, error) {
	data, ok := codec.SocketMessageBytes(v)
	if !ok {
		return v, nil
	}
	raw := observe.NewBlob(data)
	masked, changed, err := c.maskBlob(raw, d, onEdit, 0)
	if err != nil || !changed {
		return v, err
	}
	if data, err = masked.Bytes(); err != nil {
		return v, err
	}
	out := codec.WithSocketMessageBytes(v, data)
	if archiveFormat(raw) != "" && v.Get(packingKey) == nil {
		// The digest holds against a frozen side. Between live ones, the number tells any other bytes apart.
		packing := stableDigest(strings.NewReader(d.counting(nil).rewrite(c.packing(raw, 0))))[:16] +
			d.ordinal(spellingKey{stableDigest(masked.Reader()), packingKey}, stableDigest(raw.Reader()))
		out.Members = append(out.Members, codec.Member{Key: packingKey, Value: codec.NewString(packing)})
	}
	return out, nil
}

// withoutSecretMessages returns a function that takes out of a text the base64 of each of
// o's messages in which a dictionary finds a secret.
func withoutSecretMessages(o *Observation, dictionaries ...*dictionary) func(string) string {
	var messages []*codec.Value
	for s := range observe.Slots(observe.Clone(o)) {
		if c := s.Content; c != nil && c.Data != nil && c.Format == codec.FormatWebSocket {
			messages = append(messages, c.Data.Items...)
		}
	}
	replacer := sync.OnceValue(func() *strings.Replacer {
		c := new(Masker).masksOf(nil, 0, nil)
		var pairs []string
		for _, message := range messages {
			private := false
			for _, d := range dictionaries {
				// A message that cannot be searched may hold one.
				_, err := c.maskMessage(message, d, func(_ string, e edit) { private = private || e.private })
				private = private || err != nil
			}
			if private {
				pairs = append(pairs, message.Get(codec.SocketBase64Key).Text, "<message with a secret>")
			}
		}
		return strings.NewReplacer(pairs...)
	})
	return func(text string) string {
		if len(messages) == 0 {
			return text
		}
		return replacer().Replace(text)
	}
}
