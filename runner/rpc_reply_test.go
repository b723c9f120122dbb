package runner_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/runner"
)

// Two replies are the same if, and only if, connect-go gives its caller the same result for both.
func TestRPCRepliesAreJudgedAsAClientReadsThem(t *testing.T) {
	const hi, web = "\n\x02hi", "application/grpc-web+proto"
	type reply struct{ contentType, body, header, httpTrailer string }
	message := string(rpcwire.AppendFrame(nil, 0, []byte(hi)))
	ending := func(text string) string { return message + string(rpcwire.AppendFrame(nil, 0x80, []byte(text))) }
	good := reply{contentType: web, body: ending("grpc-status: 0\r\n")}
	pairs := map[string][2]reply{
		"equal":         {good, good},
		"okmessage":     {good, {contentType: web, body: ending("grpc-status: 0\r\ngrpc-message: OK\r\n")}},
		"text":          {good, {contentType: "application/grpc-web-text+proto", body: base64.StdEncoding.EncodeToString([]byte(good.body))}},
		"contenttype":   {{contentType: "application/proto", body: hi}, {contentType: "application/x-protobuf", body: hi}},
		"httptrailer":   {{"application/proto", hi, "Trailer-Cost", ""}, {"application/proto", hi, "", "Cost"}},
		"othermetadata": {{"application/proto", hi, "Trailer-Cost", ""}, {"application/proto", hi, "", ""}},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parts := strings.Split(r.URL.Path, "/")
		answer := pairs[strings.TrimSuffix(parts[2], ".S")][parts[1][0]-'0']
		if w.Header().Set("Content-Type", answer.contentType); answer.header != "" {
			w.Header().Set(answer.header, "1")
		}
		fmt.Fprint(w, answer.body)
		if w.(http.Flusher).Flush(); answer.httpTrailer != "" {
			w.Header().Set(http.TrailerPrefix+answer.httpTrailer, "1")
		}
	}))
	defer server.Close()
	for name, pair := range pairs {
		protocol, options := "connect", []connect.ClientOption{}
		if pair[0].contentType == web {
			protocol, options = "grpc-web", append(options, connect.WithGRPCWeb())
		}
		var seen [2]string
		for side := range seen {
			client := connect.NewClient[wrapperspb.StringValue, wrapperspb.StringValue](server.Client(), fmt.Sprintf("%s/%d/%s.S/M", server.URL, side, name), options...)
			if got, err := client.CallUnary(t.Context(), connect.NewRequest(&wrapperspb.StringValue{})); err == nil {
				seen[side] = got.Msg.Value + got.Trailer().Get("Cost")
			}
		}
		path := filepath.Join(t.TempDir(), "lockstep.yaml")
		text := fmt.Sprintf("oracle: %[1]s/0\ncandidate: %[1]s/1\ncases: [{id: a, rpc: {method: %s.S/M, protocol: %s, codec: proto}}]\n", server.URL, name, protocol)
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		suite, err := cases.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		report, err := runner.Run(t.Context(), suite, runner.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if verdict := report.Cases[0].Verdict; seen[0] == "" || (verdict == runner.Same) != (seen[0] == seen[1]) {
			t.Errorf("%s: the verdict is %s, and the client got %q", name, verdict, seen)
		}
	}
}
