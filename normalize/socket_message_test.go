package normalize

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

func gotMessage(data string) *Observation {
	o := answered("")
	list := codec.DecodeSocketMessages([]codec.SocketMessage{{Binary: true, Data: []byte(data)}}, 0)
	o.Steps[0].Response.Body = observe.DataContent(list, codec.FormatWebSocket)
	return o
}

func gzipAt(level int, text string) string {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, level))
	w.Write([]byte(text + strings.Repeat(" padding", 20)))
	w.Close()
	return out.String()
}

func TestSecretsInBinaryMessages(t *testing.T) {
	const first, second = "first-token-value", "the-second/token+value"
	maskerOf := func(value string) *Masker { return must(NewMasker([]Secret{{"T", value}})) }
	agree := func(m *Masker, a, b *Observation) bool {
		out := must(m.Apply(t.Context(), nil, a, b, Options{}))
		return observe.Equal(out.Oracle, out.Candidate)
	}
	for name, form := range map[string]func(string) string{
		"plain":  func(s string) string { return "\xff" + s + "abc" },
		"base64": func(s string) string { return "\xff" + base64.StdEncoding.EncodeToString([]byte(s)) },
		"gzip":   func(s string) string { return gzipAt(gzip.BestSpeed, s) },
	} {
		m, rotated, raw := maskerOf(first), maskerOf(second), gotMessage(form(first))
		frozen, _, err := m.Freeze(nil, raw, FreezeOptions{})
		sealed, seal, err2 := m.Seal(nil, []*Observation{raw}, SealOptions{})
		if err != nil || err2 != nil {
			t.Fatal(err, err2)
		}
		for _, kept := range []*Observation{must(m.Mask(nil, raw)), frozen, sealed[0]} {
			body := kept.Steps[0].Response.Body
			if text := unpacked(string(codec.SocketBytes(body.Data)[0])); !strings.Contains(text, "<secret:T") || textOf(body) != body.Data.JSON() {
				t.Errorf("%s: kept %q, as the bytes %s", name, text, textOf(body))
			}
		}
		if got := m.For(raw)(textOf(raw.Steps[0].Response.Body)); got != `[{"(base64)":"<message with a secret>"}]` {
			t.Errorf("%s: an error would show %s", name, got)
		}
		if err := rotated.Unseal(nil, sealed, seal, nil); err != nil {
			t.Fatal(err)
		}
		for _, kept := range []*Observation{frozen, sealed[0]} {
			if !agree(rotated, kept, gotMessage(form(second))) || agree(rotated, kept, gotMessage(form(first))) {
				t.Errorf("%s: a kept run must agree with the current secret, and only with that", name)
			}
		}
	}

	m, fast := maskerOf(first), gzipAt(gzip.BestSpeed, first)
	frozen, _, _ := m.Freeze(nil, gotMessage(fast), FreezeOptions{})
	if agree(m, frozen, gotMessage(gzipAt(gzip.BestCompression, first))) || agree(m, gotMessage(fast+"a"), gotMessage(fast+"b")) {
		t.Error("packing a message again hid a difference")
	}

	// A key is declared in base64, and sent as its bytes.
	const key = "\xffkey-as-bytes!!"
	m = maskerOf(base64.StdEncoding.EncodeToString([]byte(key)))
	if got := textOf(must(m.Mask(nil, gotMessage(key))).Steps[0].Response.Body); got != `[{"(base64)":"<secret:T>"}]` {
		t.Errorf("the key is kept as %s", got)
	}
}
