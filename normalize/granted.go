package normalize

import (
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// grantBytes is the size above which a reply is not taken for a grant of tokens.
const grantBytes = 1 << 20

// granted returns the tokens that an upstream handed out under OAuth's names. A
// side may never send one back, so that no header shows it to be a credential.
func granted(recording []observe.Exchange) (tokens []string, err error) {
	note := func(name, value string) {
		name = strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(name))
		if slices.Contains([]string{"accesstoken", "refreshtoken", "clientsecret"}, name) && len(value) >= shortestID && !strings.ContainsAny(value, "< ") {
			tokens = append(tokens, value)
		}
	}
	var walk func(v *codec.Value)
	walk = func(v *codec.Value) {
		for _, item := range v.Items {
			walk(item)
		}
		for _, m := range v.Members {
			if walk(m.Value); m.Value.Kind == codec.String {
				note(m.Key, m.Value.Text)
			}
		}
	}
	for _, exchange := range recording {
		if exchange.Body.Len() > grantBytes {
			continue
		}
		body, err := exchange.Body.Bytes()
		if err != nil {
			return nil, err
		}
		if data, err := codec.ParseJSON(body, observe.DefaultLimits().Depth); err == nil {
			walk(data)
			continue
		}
		for pair := range strings.SplitSeq(strings.TrimSpace(string(body)), "&") {
			name, escaped, _ := strings.Cut(pair, "=")
			value, _ := url.QueryUnescape(escaped)
			note(name, value)
		}
	}
	return tokens, nil
}
