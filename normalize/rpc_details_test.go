package normalize

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// withDetail has a step and a script's call that both failed with one detail. sent is its trailer.
func withDetail(t *testing.T, text string) (o *Observation, sent string) {
	failure, err := status.New(codes.NotFound, "").WithDetails(&errdetails.DebugInfo{Detail: text})
	if err != nil {
		t.Fatal(err)
	}
	data, err := proto.Marshal(failure.Proto())
	if err != nil {
		t.Fatal(err)
	}
	sent = base64.RawStdEncoding.EncodeToString(data)
	o = withLines("grpc-status: 5\ngrpc-status-details-bin: " + sent)
	trailer := observe.WithDetails([]observe.Field{{Name: observe.GRPCDetailsField, Value: sent}}, codec.Status{Code: rpcwire.CodeNotFound}, nil)
	o.Steps[0].Response = &observe.Response{Code: "not_found", Trailer: trailer}
	return o, sent
}

func TestPrivateDetailsAreNotKeptAsSent(t *testing.T) {
	const token = "s3cr3t-Value99xyz"
	m, err := NewMasker([]Secret{{"TOKEN", token}})
	if err != nil {
		t.Fatal(err)
	}
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("u:"+token))
	live, sent := withDetail(t, "refused "+basic)
	other, _ := withDetail(t, "expired "+basic)
	apply := func(a, b *Observation, rules ...Rule) Outcome {
		t.Helper()
		got, err := m.Apply(t.Context(), rules, a, b, Options{})
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	holdsSent := func(o *Observation) bool {
		return strings.Contains(fmt.Sprint(o.Steps[0].Response.Trailer, o.Traffic[0].Header), sent[len(sent)-24:])
	}

	frozen, _, err := m.Freeze(nil, live, FreezeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	kept, keptOther, err := m.MaskPair(nil, live, other)
	if err != nil {
		t.Fatal(err)
	}
	sealed, seal, err := m.Seal(nil, []*Observation{live, other}, SealOptions{})
	if err != nil {
		t.Fatal(err)
	}
	exact := Rule{CompareHeaders: []string{observe.GRPCDetailsField}}
	for name, o := range map[string]*Observation{"frozen": frozen, "kept": kept, "sealed": sealed[0], "compared": apply(live, other, exact).Oracle} {
		if holdsSent(o) {
			t.Errorf("%s: the details are still as they were sent", name)
		}
	}
	if got := apply(live, other, Rule{IgnoreHeaders: exact.CompareHeaders}); strings.Contains(fmt.Sprint(got.Hidden), sent[:12]) {
		t.Errorf("hidden quotes the details as they were sent: %+v", got.Hidden)
	}

	if err := m.Unseal(nil, sealed, seal, nil); err != nil {
		t.Fatal(err)
	}
	// The release kept only the form that was sent, with a label in its base64.
	plain, _ := withDetail(t, "refused "+token)
	released := observe.Clone(observe.WithoutDetails(plain))
	if err := m.masksOf(nil, 0, nil).applyToAll(released); err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct {
		reason string
		got    Outcome
		same   bool
	}{
		{"frozen", apply(frozen, live), true},
		{"frozen, by bytes", apply(frozen, live, exact), true},
		{"frozen by the release", apply(released, plain), true},
		{"stored", apply(sealed[0], live), true},
		{"both stored, with other texts", apply(sealed[0], sealed[1]), false},
		{"frozen, and another text", apply(frozen, other), false},
		{"both kept, with other texts", apply(kept, keptOther), false},
	} {
		if observe.Equal(row.got.Oracle, row.got.Candidate) != row.same {
			t.Errorf("%s: same should be %t", row.reason, row.same)
		}
	}
}
