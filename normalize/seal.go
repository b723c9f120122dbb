package normalize

import (
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// Sealing takes the secrets out of raw observations, and nothing else, so that they can
// be kept and later judged exactly like new ones. Unsealing puts the declared secrets
// back, and a random text of the same form in the place of every other credential.

// Seal says how to unseal the observations of one case. It holds no secret.
type Seal struct {
	// Secrets names the declared secrets that were taken out.
	Secrets []string `json:"secrets,omitempty"`
	// StandIns replace the undeclared credentials.
	StandIns []StandIn `json:"stand_ins,omitempty"`
	// Encoded is set if a secret was found in an encoding, which takes longer to put back.
	Encoded bool `json:"encoded,omitempty"`
	// Changed is set if there was any secret to look for.
	Changed bool `json:"changed,omitempty"`
}

// StandIn replaces one undeclared credential.
type StandIn struct {
	Text string `json:"text"`
	// Variable names the variable that held the credential, if one did.
	Variable string `json:"variable,omitempty"`
}

// SealOptions tell Seal where an undeclared credential came from.
type SealOptions struct {
	// Literal reports whether text is written in the suite, and so is no secret.
	Literal func(text string) bool
	// Variable names the variable whose value is text, or returns "".
	Variable func(text string) string
	// Ready, if it is not nil, is applied to each run that secrets must be taken out of. See ReadyToMask.
	Ready func(*observe.Observation) (*observe.Observation, error)
}

// standInName cannot be that of a variable, and so of a declared secret.
func standInName(i int) string { return secretLabel + ":stand-in-" + strconv.Itoa(i+1) }

// Seal returns the runs of one case without their secrets. A nil run stays nil.
func (m *Masker) Seal(store *observe.Store, runs []*observe.Observation, options SealOptions) (sealed []*observe.Observation, seal Seal, err error) {
	values := m.undeclared(runs, options.Literal)
	if seal.Changed = m.HasSecrets() || len(values) > 0; !seal.Changed {
		return runs, seal, nil
	}
	patterns := slices.Concat(m.secrets, lookalikes(secretLabel))
	for i, text := range standIns(values) {
		seal.StandIns = append(seal.StandIns, StandIn{text, options.Variable(values[i])})
		patterns = append(patterns, spellingsOf(values[i], standInName(i))...)
	}
	d := newDictionary(patterns).counting(map[spellingKey][]string{})
	note := func(_ observe.Spot, _, _ string, e edit) {
		if label, ok := strings.CutPrefix(e.text, "<"+secretLabel+":"); ok {
			name, _, encoded := strings.Cut(strings.TrimSuffix(label, ">"), ":")
			seal.Encoded = seal.Encoded || encoded
			if !strings.HasPrefix(name, "stand-in-") && !slices.Contains(seal.Secrets, name) {
				seal.Secrets = append(seal.Secrets, name)
			}
		}
	}
	runs = slices.Clone(runs)
	for i, o := range runs {
		if options.Ready != nil {
			if o, err = options.Ready(o); err != nil {
				return nil, Seal{}, err
			}
			runs[i] = o
		}
		if o != nil {
			masks := m.masksOf(store, 0, nil)
			if o, err = rewriteRaw(masks.slotMasker, withTrafficDetails(o), d, note); err != nil {
				return nil, Seal{}, err
			}
			masks.withholdDetails(o, nil)
		}
		sealed = append(sealed, o)
	}
	return sealed, seal, checkArchives(runs, sealed)
}

// Unseal undoes Seal in place. variable returns the value that a variable has now.
func (m *Masker) Unseal(store *observe.Store, runs []*observe.Observation, seal Seal, variable func(name string) string) (err error) {
	if !seal.Changed {
		return nil
	}
	all := &Masker{secrets: slices.Clone(m.secrets)}
	for _, name := range seal.Secrets {
		if !slices.ContainsFunc(m.secrets, func(p pattern) bool { return p.label == secretLabel+":"+name }) {
			return errors.New("a side showed the secret " + name + ", which must be declared and set to judge that")
		}
	}
	for i, s := range seal.StandIns {
		if s.Variable != "" && variable(s.Variable) != "" {
			s.Text = variable(s.Variable)
		}
		all.secrets = append(all.secrets, spellingsOf(s.Text, standInName(i))...)
	}
	var patterns []pattern
	for _, p := range all.secrets {
		if p.encoding == "" {
			patterns = append(patterns, restorations(p.label, p.text)...)
		}
	}
	if seal.Encoded && len(seal.StandIns) == 0 {
		patterns = append(patterns, m.encodedRestorations()...)
	} else if seal.Encoded {
		all.declared = keepingLabels(all.secrets)
		patterns = append(patterns, all.restoreEncoded()...)
	}
	for _, p := range lookalikes(secretLabel) {
		patterns = append(patterns, pattern{text: p.verbatim, verbatim: p.text})
	}
	d := newDictionary(patterns)
	for i := 0; i < len(runs) && err == nil; i++ {
		runs[i], err = rewriteRaw(m.masksOf(store, 0, nil).slotMasker, runs[i], d, nil)
	}
	return err
}

// rewriteRaw applies a dictionary to a copy of every text of o.
func rewriteRaw(with slotMasker, o *observe.Observation, d *dictionary, onEdit slotEditHook) (*observe.Observation, error) {
	if o == nil {
		return nil, nil
	}
	o = observe.Clone(o)
	o.Facts.Sent = slices.Clone(o.Facts.Sent)
	texts := []*string{&o.Facts.BasePath}
	for i := range o.Facts.Sent {
		texts = append(texts, &o.Facts.Sent[i].Value)
	}
	for i := range o.Facts.Places {
		texts = append(texts, &o.Facts.Places[i].Text)
	}
	for _, text := range texts {
		*text = d.rewrite(*text)
	}
	err := with.maskSlots(observe.AllSlots(o), d, onEdit)
	sortFiles(o)
	return o, err
}

// undeclared lists the credentials of some runs that no secret of the suite covers.
func (m *Masker) undeclared(runs []*observe.Observation, literal func(string) bool) []string {
	const shortestPIN = 4
	all, public := newCredentials(nil), &origins{literal: literal}
	add := func(value, header string) {
		if !meansNoValue(value) && m.Text(value) == value && !public.isPublic(value, header) {
			all.add(value)
		}
	}
	for _, o := range runs {
		if o == nil || o.Facts.Masked {
			continue
		}
		masks := sync.OnceValue(func() *dictionary { return keepingLabels(m.alwaysOnPatterns(o.Facts)) })
		labelled := newCredentials(labelNames(o.Facts))
		for s := range observe.AllSlots(observe.Clone(o)) {
			if !holdsCredential(s.Spot) {
				continue
			}
			header := masks().rewrite(*s.Text)
			s.Text = &header
			for _, piece := range labelled.pieces(s.Key, header) {
				if !trivial(s, piece) && piece.end-piece.start >= shortestPIN {
					add(header[piece.start:piece.end], header)
				}
			}
			if _, password, ok := secret.BasicAuth(header); ok && len(password) >= secret.MinLength {
				add(password, "")
			}
		}
		for _, c := range o.Facts.Captures {
			if c.Secret && c.Value != nil && len(c.Value.Plain()) >= shortestPIN {
				add(c.Value.Plain(), "")
			}
		}
		// A reply that cannot be read here cannot be stored either.
		others, _ := grantedTokens(o.Facts.Recording)
		for _, sent := range o.Facts.Sent {
			others = append(others, sent.Value)
		}
		for _, place := range o.Facts.Places {
			_, rest, _ := strings.Cut(place.Text, "://")
			if userinfo, _, found := strings.Cut(rest, "@"); found {
				others = append(others, strings.Split(userinfo, ":")...)
			}
		}
		for _, value := range others {
			if len(value) >= secret.MinLength {
				add(value, "Basic "+value)
			}
		}
	}
	return all.values
}

// standIns returns another text of the same form for each value.
func standIns(values []string) []string {
	made, taken := map[string]string{}, map[string]bool{}
	var of func(value string) string
	of = func(value string) string {
		for tries := 0; made[value] == "" && value != ""; tries++ {
			text := scrambled(value)
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && isUserAndPassword().Match(decoded) && tries == 0 {
				user, password, _ := strings.Cut(string(decoded), ":")
				text = base64.StdEncoding.EncodeToString([]byte(of(user) + ":" + of(password)))
			}
			// A value of signs alone has no other text of its form.
			if tries > 20 {
				text += strconv.Itoa(tries)
			}
			if !taken[text] && !slices.Contains(values, text) {
				made[value], taken[text] = text, true
			}
		}
		return made[value]
	}
	return mapped(values, of)
}

var (
	isUserAndPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[ -~]*:[ -~]*$`) })
	// formatPrefix is the start of a long token that says what kind it is, as in "sk-" and a JWT.
	formatPrefix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([a-z]{1,7}[-_]|eyJ).{16}`) })
)

// scrambled replaces each letter and digit by a random one of its kind, so that a rule
// which matches the form of a token also matches its stand-in.
func scrambled(value string) string {
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	prefix := ""
	if found := formatPrefix().FindStringSubmatch(value); found != nil {
		prefix = found[1]
	}
	rest := []rune(value[len(prefix):])
	kinds := []string{digits, lower, upper}
	for _, hex := range []string{digits + lower[:6], digits + upper[:6]} {
		if strings.Trim(string(rest), hex+"-") == "" && strings.Trim(string(rest), digits+"-") != "" {
			kinds = []string{hex}
		}
	}
	for i, r := range rest {
		for _, kind := range kinds {
			if strings.ContainsRune(kind, r) || r > '~' && kind == lower {
				rest[i] = rune(kind[rand.IntN(len(kind))])
			}
		}
		// A number must not gain a zero at its start, or lose its last digit.
		if (i == 0 || i == len(rest)-1) && rest[i] == '0' {
			rest[i] = '1'
		}
	}
	return prefix + string(rest)
}

// checkArchives refuses archives that differ only in what sealing loses: it packs an
// archive again to take a secret out of it.
func checkArchives(raw, sealed []*observe.Observation) error {
	origins := map[string]string{}
	for n, o := range raw {
		if o == nil {
			continue
		}
		after := map[observe.Spot]*observe.Content{}
		for s := range observe.Slots(sealed[n]) {
			after[s.Spot] = s.Content
		}
		for s := range observe.Slots(o) {
			if s.Content == nil || after[s.Spot] == nil || s.Content.Bytes.Equal(after[s.Spot].Bytes) || archiveFormat(s.Content.Bytes) == "" {
				continue
			}
			key, digest := s.Spot.String()+stableDigest(after[s.Spot].Bytes.Reader()), stableDigest(s.Content.Bytes.Reader())
			if origins[key] != "" && origins[key] != digest {
				return errors.New("two runs pack " + s.Spot.String() + " differently, and taking the secret out of it would hide that")
			}
			origins[key] = digest
		}
	}
	return nil
}
