package codec

import (
	"encoding/base64"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

func TestDetailsSurviveBothProtocols(t *testing.T) {
	schema, _ := notes(t)
	const text = `[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"1s"},{"@type":"type.googleapis.com/notes.v1.Tag","name":"b"},` +
		`{"@type":"type.googleapis.com/google.protobuf.Duration","value":"2s"}]`
	details, err := schema.EncodeDetails(parse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	status := Status{Code: rpcwire.CodeUnavailable, Message: "later", Details: details}
	trailer := status.GRPCTrailer(nil).Get("Grpc-Status-Details-Bin")
	if connect, grpc := schema.DecodeConnectDetails(details).JSON(), schema.DecodeGRPCDetails(status, trailer).JSON(); connect != text || grpc != text {
		t.Errorf("got %s and %s", connect, grpc)
	}
	if got := (*Schema)(nil).DecodeConnectDetails(details).Items[1].JSON(); got != `{"@type":"type.googleapis.com/notes.v1.Tag","1":"b"}` {
		t.Errorf("without protos, got %s", got)
	}

	var sent spb.Status
	var retry errdetails.RetryInfo
	data, _ := base64.RawStdEncoding.DecodeString(trailer)
	if proto.Unmarshal(data, &sent) != nil || sent.Code != 14 || sent.Details[0].UnmarshalTo(&retry) != nil || retry.RetryDelay.Seconds != 1 {
		t.Errorf("generated code read %v", &sent)
	}
}

func TestMistakesInDetailsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`[{"reason":"R"}]`:                                 `detail 1 has no "@type"`,
		`[{"@type":"x/a.Why"}]`:                            "unknown type a.Why",
		`[{"@type":"x/google.rpc.ErrorInfo","reson":"R"}]`: `not a valid google.rpc.ErrorInfo: unknown field "reson"`,
	} {
		if _, err := (*Schema)(nil).EncodeDetails(parse(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// Whatever decodes from Connect's form decodes alike from gRPC's.
func FuzzDetails(f *testing.F) {
	f.Add("google.rpc.ErrorInfo", []byte("\n\x01R\x1a\x06\n\x01a\x12\x011"))
	f.Add("google.protobuf.Any", []byte("\n\x15/google.protobuf.Value\x12\x02\x08\x00"))
	f.Add("a.Why", []byte("\x08\x05\x1a\x04\n\x02/a"))
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		var schema *Schema
		schema.DecodeGRPCDetails(Status{}, base64.StdEncoding.EncodeToString(data))
		status := Status{Code: rpcwire.CodeInternal, Details: NewArray(NewObject(
			Member{"type", NewString(strings.ToValidUTF8(name, ""))}, Member{"value", base64Value(data)}))}
		if want := schema.DecodeConnectDetails(status.Details); want != nil {
			if got := schema.DecodeGRPCDetails(status, status.grpcDetails()); !Equal(got, want) {
				t.Errorf("got %s, want %s", got.JSON(), want.JSON())
			}
		}
	})
}
