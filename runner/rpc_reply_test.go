package runner_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/runner"
)

// A wireReply is sent as it stands. Its headers and trailers are lines of "name: value".
type wireReply struct {
	status                int
	header, body, trailer string
	// open keeps the stream open after the headers of a reply without a body, and reset ends it with an error.
	open, reset bool
	// differsAnyway says why lockstep tells this reply from others that these clients read alike.
	differsAnyway string
}

func (r wireReply) anyway(reason string) wireReply {
	r.differsAnyway = reason
	return r
}

func frame(flags byte, data string) string {
	return string(rpcwire.AppendFrame(nil, flags, []byte(data)))
}

func compressed(encoding, data string) string {
	packed, _ := rpcwire.Compress(encoding, []byte(data))
	return string(packed)
}

func bytesField(number protowire.Number, data string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), data))
}

func binary(data string) string { return base64.RawStdEncoding.EncodeToString([]byte(data)) }

// errorInfo is a google.rpc.ErrorInfo whose map has these keys in this order.
func errorInfo(reason string, keys ...string) string {
	info := bytesField(1, reason)
	for _, key := range keys {
		info += bytesField(3, bytesField(1, key)+bytesField(2, "1"))
	}
	return info
}

func statusDetails(code byte, message string, infos ...string) string {
	status := string([]byte{8, code}) + bytesField(2, message)
	for _, info := range infos {
		status += bytesField(3, bytesField(1, "type.googleapis.com/google.rpc.ErrorInfo")+bytesField(2, info))
	}
	return "grpc-status-details-bin: " + binary(status)
}

const (
	hi, ho = "\n\x02hi", "\n\x02ho"

	notAllowed = "the specification does not allow it"
)

// grpcReplies serves gRPC and gRPC-Web, which differ only in where the trailers go.
func grpcReplies(protocol string) map[string]wireReply {
	typed := "content-type: application/" + protocol
	reply := func(header, body, trailer string) wireReply {
		if protocol == rpcwire.GRPCWeb {
			return wireReply{header: header, body: body + frame(rpcwire.FlagTrailers, strings.ReplaceAll(trailer+"\n", "\n", "\r\n"))}
		}
		return wireReply{header: header, body: body, trailer: trailer}
	}
	const ok, gone = "grpc-status: 0", "grpc-status: 5\ngrpc-message: gone"
	one, ab, ba := frame(0, hi), errorInfo("R", "a", "b"), errorInfo("R", "b", "a")
	failure := func(trailer string) wireReply { return reply(typed, "", trailer) }
	replies := map[string]wireReply{
		"ok":                    reply(typed, one, ok),
		"other-message":         reply(typed, frame(0, ho), ok),
		"unknown-field":         reply(typed, frame(0, hi+"\x10\x01"), ok),
		"two-messages":          reply(typed, one+one, ok),
		"empty-message":         reply(typed, frame(0, ""), ok),
		"no-message":            reply(typed, "", ok),
		"ok-in-headers":         {header: typed + "\n" + ok},
		"ok-message":            reply(typed, one, ok+"\ngrpc-message: OK"),
		"type-with-codec":       reply(typed+"+proto", one, ok),
		"type-with-charset":     reply(typed+"; charset=utf-8", one, ok),
		"type-in-capitals":      reply(strings.ToUpper(typed), one, ok),
		"type-missing":          reply("", one, ok),
		"gzip":                  reply(typed+"\ngrpc-encoding: gzip", frame(1, compressed("gzip", hi)), ok),
		"zstd-unasked":          reply(typed+"\ngrpc-encoding: zstd", frame(1, compressed("zstd", hi)), ok),
		"unknown-encoding":      reply(typed+"\ngrpc-encoding: snappy", one, ok),
		"compressed-unnamed":    reply(typed, frame(1, compressed("gzip", hi)), ok),
		"unknown-flag":          reply(typed, frame(4, hi), ok),
		"bad-message":           reply(typed, frame(0, "\n\x09hi"), ok),
		"bad-utf8":              reply(typed, frame(0, "\n\x02\xff\xff"), ok),
		"half-a-frame":          {header: typed, body: one[:6]},
		"no-status":             {header: typed, body: one},
		"status-before-body":    {header: typed + "\n" + ok, body: one},
		"status-leading-zero":   reply(typed, one, "grpc-status: 00"),
		"status-by-name":        reply(typed, one, "grpc-status: OK"),
		"reset":                 {header: typed, body: one, reset: true},
		"header":                reply(typed+"\nx-tag: 1", one, ok),
		"trailer":               reply(typed, one, ok+"\nx-tag: 1"),
		"trailer-repeated":      reply(typed, one, ok+"\nx-tag: 1\nx-tag: 2"),
		"trailer-joined":        reply(typed, one, ok+"\nx-tag: 1, 2"),
		"trailer-reversed":      reply(typed, one, ok+"\nx-tag: 2\nx-tag: 1"),
		"binary":                reply(typed, one, ok+"\nx-bin: QQ"),
		"binary-padded":         reply(typed, one, ok+"\nx-bin: QQ=="),
		"binary-half-padded":    reply(typed, one, ok+"\nx-bin: QQ="),
		"binary-repeated":       reply(typed, one, ok+"\nx-bin: QQ\nx-bin: Qg"),
		"binary-joined":         reply(typed, one, ok+"\nx-bin: QQ==,Qg=="),
		"error":                 failure(gone),
		"error-other-code":      failure("grpc-status: 6\ngrpc-message: gone"),
		"error-escaped":         failure("grpc-status: 5\ngrpc-message: g%6fne"),
		"error-percent":         failure("grpc-status: 5\ngrpc-message: 100%25"),
		"error-bare-percent":    failure("grpc-status: 5\ngrpc-message: 100%"),
		"error-comma":           failure("grpc-status: 5\ngrpc-message: a,b"),
		"error-two-messages":    failure("grpc-status: 5\ngrpc-message: a\ngrpc-message: b"),
		"error-after-message":   reply(typed, one, gone).anyway("a unary call drops the message, but the server did send it"),
		"error-in-headers":      {header: typed + "\n" + gone},
		"error-http-404":        {status: 404, header: typed + "\n" + gone},
		"error-type-missing":    {header: gone},
		"error-other-codec":     {header: typed + "+json\n" + gone},
		"details":               failure(gone + "\n" + statusDetails(5, "gone", ab)),
		"details-map-order":     failure(gone + "\n" + statusDetails(5, "gone", ba)),
		"details-in-headers":    {header: typed + "\n" + gone + "\n" + statusDetails(5, "gone", ba)},
		"details-other-reason":  failure(gone + "\n" + statusDetails(5, "gone", errorInfo("S", "a", "b"))),
		"details-other-code":    failure(gone + "\n" + statusDetails(6, "gone", ab)),
		"details-other-message": failure(gone + "\n" + statusDetails(5, "lost", ab)),
		"details-two":           failure(gone + "\n" + statusDetails(5, "gone", ab, errorInfo("S"))),
		"details-two-reversed":  failure(gone + "\n" + statusDetails(5, "gone", errorInfo("S"), ab)),
		"details-none":          failure(gone + "\n" + statusDetails(5, "gone")),
		"details-malformed":     failure(gone + "\ngrpc-status-details-bin: /w"),
		"proxy-404":             {status: 404},
		"proxy-404-typed":       {status: 404, header: typed},
		"proxy-503":             {status: 503, header: "content-type: text/plain", body: "later"},
	}
	whole := replies["ok"]
	whole.header, whole.body = typed+"\ncontent-encoding: gzip", compressed("gzip", whole.body)
	replies["whole-body-in-gzip"] = whole
	if protocol == rpcwire.GRPC {
		replies["error-in-open-headers"] = wireReply{header: typed + "\n" + gone, open: true}
		replies["trailers-in-body"] = wireReply{header: typed, body: one + frame(rpcwire.FlagTrailers, ok+"\r\n")}
		return replies
	}
	ending := func(text string) wireReply {
		return wireReply{header: typed, body: one + frame(rpcwire.FlagTrailers, text)}
	}
	maps.Copy(replies, map[string]wireReply{
		"http-trailers":         {header: typed, body: one, trailer: ok},
		"text-unasked":          {header: typed + "-text", body: base64.StdEncoding.EncodeToString([]byte(replies["ok"].body))},
		"after-the-end":         {header: typed, body: replies["ok"].body + one},
		"trailer-without-space": ending("Grpc-Status:0\r\n"),
		"trailer-unfinished":    ending(ok),
		"trailer-after-blank":   ending("\r\n" + ok + "\r\n"),
		"trailer-then-blank":    ending(ok + "\r\n\r\n"),
		"trailer-without-cr":    ending(ok + "\n").anyway(notAllowed),
	})
	return replies
}

// connectErrors are the JSON of errors, for a unary body or the end of a stream.
func connectErrors() map[string]string {
	detail := func(info, more string) string {
		return `{"code":"not_found","message":"gone","details":[{"type":"google.rpc.ErrorInfo","value":"` + info + `"` + more + `}]}`
	}
	ab := errorInfo("R", "a", "b")
	return map[string]string{
		"error":                `{"code":"not_found","message":"gone"}`,
		"error-spaced":         `{ "message": "g\u006fne", "code": "not_found", "details": [] }`,
		"error-other-message":  `{"code":"not_found","message":"lost"}`,
		"error-numeric-code":   `{"code":5,"message":"gone"}`,
		"error-capital-code":   `{"code":"NOT_FOUND","message":"gone"}`,
		"details":              detail(binary(ab), ""),
		"details-map-order":    detail(binary(errorInfo("R", "b", "a")), ""),
		"details-padded":       detail(base64.StdEncoding.EncodeToString([]byte(ab)), ""),
		"details-debug":        detail(binary(ab), `,"debug":{"reason":"S"}`),
		"details-other-reason": detail(binary(errorInfo("S", "a", "b")), `,"debug":{"reason":"S"}`),
		"details-not-base64":   detail("*", ""),
	}
}

func connectUnaryReplies() map[string]wireReply {
	const typed, json = "content-type: application/proto", "content-type: application/json"
	gone := connectErrors()["error"]
	replies := map[string]wireReply{
		"ok":                      {header: typed, body: hi},
		"other-message":           {header: typed, body: ho},
		"empty":                   {header: typed},
		"bad-message":             {header: typed, body: "\n\x09hi"},
		"created":                 {status: 201, header: typed, body: hi},
		"type-other-name":         {header: "content-type: application/x-protobuf", body: hi},
		"type-with-charset":       {header: typed + "; charset=utf-8", body: hi},
		"type-other-codec":        {header: json, body: `"hi"`},
		"gzip":                    {header: typed + "\ncontent-encoding: gzip", body: compressed("gzip", hi)},
		"br-unasked":              {header: typed + "\ncontent-encoding: br", body: compressed("br", hi)},
		"header":                  {header: typed + "\nx-tag: 1", body: hi},
		"trailer":                 {header: typed + "\ntrailer-x-tag: 1", body: hi},
		"http-trailer":            wireReply{header: typed, body: hi, trailer: "x-tag: 1"}.anyway("all that a server sends is compared"),
		"trailer-repeated":        {header: typed + "\ntrailer-x-tag: 1\ntrailer-x-tag: 2", body: hi},
		"trailer-joined":          {header: typed + "\ntrailer-x-tag: 1,2", body: hi},
		"binary-repeated":         {header: typed + "\nx-bin: QQ\nx-bin: Qg", body: hi},
		"binary-joined":           {header: typed + "\nx-bin: QQ==, Qg==", body: hi},
		"error-with-charset":      {status: 404, header: json + "; charset=utf-8", body: gone},
		"error-other-charset":     {status: 404, header: json + ";charset=UTF-8", body: gone},
		"error-as-text":           {status: 404, header: "content-type: text/plain", body: gone},
		"error-with-200":          {header: json, body: gone},
		"error-with-other-status": wireReply{status: 400, header: json, body: gone}.anyway("proxies and retries go by the HTTP status"),
	}
	for name, text := range connectErrors() {
		replies[name] = wireReply{status: 404, header: json, body: text}
	}
	return replies
}

func connectJSONReplies() map[string]wireReply {
	const json = "content-type: application/json"
	return map[string]wireReply{
		"ok":               {header: json, body: `"hi"`},
		"escaped":          {header: json + "; charset=utf-8", body: ` "\u0068i"`},
		"other-charset":    {header: json + "; charset=latin1", body: `"hi"`},
		"byte-order-mark":  {header: json, body: "\uFEFF\"hi\""},
		"default":          {header: json, body: `""`},
		"empty":            {header: json},
		"empty-in-binary":  {header: "content-type: application/proto"},
		"of-another-shape": {header: json, body: `{"value":"hi"}`},
	}
}

func connectStreamReplies() map[string]wireReply {
	const typed = "content-type: application/connect+proto"
	one, end := frame(0, hi), frame(rpcwire.FlagEndStream, "{}")
	ending := func(text string) wireReply {
		return wireReply{header: typed, body: one + frame(rpcwire.FlagEndStream, text)}
	}
	replies := map[string]wireReply{
		"ok":                 ending("{}"),
		"two-messages":       {header: typed, body: one + one + end},
		"no-message":         {header: typed, body: end},
		"no-end":             {header: typed, body: one},
		"after-the-end":      {header: typed, body: one + end + one},
		"type-without-codec": {header: "content-type: application/connect", body: one + end},
		"gzip":               {header: typed + "\nconnect-content-encoding: gzip", body: frame(1, compressed("gzip", hi)) + frame(3, compressed("gzip", "{}"))},
		"whole-body-in-gzip": {header: typed + "\ncontent-encoding: gzip", body: compressed("gzip", one+end)},
		"http-404":           {status: 404, header: typed, body: one + end},
		"end-empty":          ending(""),
		"end-null-error":     ending(`{"error":null}`).anyway(notAllowed),
		"metadata-empty":     ending(`{"metadata":{}}`),
		"metadata":           ending(`{"metadata":{"x-tag":["1","2"]}}`),
		"metadata-joined":    ending(`{"metadata":{"X-Tag":["1, 2"]}}`),
		"metadata-numbers":   ending(`{"metadata":{"x-tag":[1,2]}}`),
		"metadata-key-twice": ending(`{"metadata":{"x-tag":["1"],"x-tag":["2"]}}`).anyway(notAllowed),
	}
	for name, text := range connectErrors() {
		replies[name] = ending(`{"error":` + text + `}`)
	}
	return replies
}

// Two replies are the same only if every independent client gives its caller the same result for both.
// The converse is tested for the replies that all clients accept.
func TestRPCRepliesAreJudgedAsClientsReadThem(t *testing.T) {
	for _, row := range []struct {
		protocol, codec, method string
		replies                 map[string]wireReply
	}{
		{rpcwire.Connect, "proto", "One", connectUnaryReplies()},
		{rpcwire.Connect, "json", "One", connectJSONReplies()},
		{rpcwire.Connect, "proto", "Many", connectStreamReplies()},
		{rpcwire.GRPC, "proto", "One", grpcReplies(rpcwire.GRPC)},
		{rpcwire.GRPC, "proto", "Many", grpcReplies(rpcwire.GRPC)},
		{rpcwire.GRPCWeb, "proto", "One", grpcReplies(rpcwire.GRPCWeb)},
		{rpcwire.GRPCWeb, "proto", "Many", grpcReplies(rpcwire.GRPCWeb)},
	} {
		t.Run(row.protocol+"-"+row.codec+"-"+row.method, func(t *testing.T) {
			url, names := serveReplies(t, row.replies), slices.Sorted(maps.Keys(row.replies))
			seen := map[string]clientResult{}
			for _, name := range names {
				seen[name] = askClients(t, url, row.protocol, row.codec, row.method, name)
			}
			if !seen["ok"].accepted || !strings.Contains(seen["ok"].text, "hi") {
				t.Fatalf("the clients did not get the plain reply: %s", seen["ok"].text)
			}
			var pairs []string
			for i, a := range names {
				for _, b := range names[i+1:] {
					switch {
					case a != "ok" && b != "ok" && a != "error" && b != "error" && (a[:2] != b[:2] || row.method == "Many" && row.protocol != rpcwire.Connect):
						// All pairs would take a minute. These have little in common, or were tried with the other method.
					case seen[a].accepted:
						pairs = append(pairs, fmt.Sprintf("{oracle: %s, candidate: %s}", a, b))
					default:
						// A refused reply of the oracle may make the case an error, which would prove little.
						pairs = append(pairs, fmt.Sprintf("{oracle: %s, candidate: %s}", b, a))
					}
				}
			}
			report := runReplies(t, fmt.Sprintf(`
oracle: {url: %[1]q, headers: {Side: oracle}}
candidate: {url: %[1]q, headers: {Side: candidate}}
protos: [a.proto]
cases:
  - id: ${{ pair.oracle }} ${{ pair.candidate }}
    live: false
    recheck: 0
    rpc: {method: a.S/%s, protocol: %s, codec: %s, message: x, headers: {Oracle: "${{ pair.oracle }}", Candidate: "${{ pair.candidate }}"}}
    matrix: {pair: [%s]}
`, url, row.method, row.protocol, row.codec, strings.Join(pairs, ", ")))
			if len(report.Cases) != len(pairs) {
				t.Fatalf("%d pairs ran, want %d", len(report.Cases), len(pairs))
			}
			for _, result := range report.Cases {
				a, b, _ := strings.Cut(result.ID, " ")
				alike := seen[a] == seen[b]
				mustAgree := alike && seen[a].accepted && row.replies[a].differsAnyway+row.replies[b].differsAnyway == ""
				mustDiffer := !alike && seen[a].accepted && row.replies[a].differsAnyway == ""
				if same := result.Verdict == runner.Same; same && !alike || !same && mustAgree || mustDiffer && result.Verdict != runner.Differs {
					t.Errorf("%s: the verdict is %s %s, and the clients got\n\t%s\n\t%s", result.ID, result.Verdict, result.Reason, seen[a].text, seen[b].text)
				}
			}
		})
	}
}

func runReplies(t *testing.T, text string) *runner.Report {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"lockstep.yaml": text, "a.proto": `
		syntax = "proto3"; package a; import "google/protobuf/wrappers.proto";
		service S {
			rpc One(google.protobuf.StringValue) returns (google.protobuf.StringValue);
			rpc Many(google.protobuf.StringValue) returns (stream google.protobuf.StringValue);
		}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	suite, err := cases.Load(filepath.Join(dir, "lockstep.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	report, err := runner.Run(t.Context(), suite, runner.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return report
}
