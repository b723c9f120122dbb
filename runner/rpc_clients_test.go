package runner_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// serveReplies answers over HTTP/1.1 and HTTP/2. The header Side names the header that names the reply.
func serveReplies(t *testing.T, replies map[string]wireReply) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		reply := replies[r.Header.Get(r.Header.Get("Side"))]
		add := func(prefix, lines string) {
			for line := range strings.Lines(lines) {
				name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
				w.Header().Add(prefix+http.CanonicalHeaderKey(name), value)
			}
		}
		w.Header()["Content-Type"] = nil
		add("", reply.header)
		w.WriteHeader(cmp.Or(reply.status, http.StatusOK))
		if reply.body+reply.trailer != "" || reply.open {
			io.WriteString(w, reply.body)
			w.(http.Flusher).Flush()
		}
		if add(http.TrailerPrefix, reply.trailer); reply.reset {
			panic(http.ErrAbortHandler)
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// A clientResult is all that clients gave their callers. A reply is accepted if none of them
// made up an error of its own.
type clientResult struct {
	text     string
	accepted bool
}

type text = wrapperspb.StringValue

func askClients(t *testing.T, url, protocol, codec, method, reply string) clientResult {
	result := askConnectGo(t, url, protocol, codec, method, reply)
	if protocol == rpcwire.GRPC {
		other := askGRPCGo(t, url, method, reply)
		result = clientResult{result.text + " | " + other.text, result.accepted && other.accepted}
	}
	return result
}

func describe(m proto.Message) string {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	return fmt.Sprintf("%q", data)
}

// joined gives metadata the meaning that the protocols define: repeated values equal a list with commas.
func joined(values []string) string { return strings.ReplaceAll(strings.Join(values, ","), ", ", ",") }

func askConnectGo(t *testing.T, url, protocol, codec, method, reply string) clientResult {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	defer transport.CloseIdleConnections()
	transport.Protocols.SetUnencryptedHTTP2(protocol == rpcwire.GRPC)
	transport.Protocols.SetHTTP1(protocol != rpcwire.GRPC)
	options := map[string][]connect.ClientOption{rpcwire.GRPC: {connect.WithGRPC()}, rpcwire.GRPCWeb: {connect.WithGRPCWeb()}}[protocol]
	if codec == rpcwire.CodecJSON {
		options = append(options, connect.WithProtoJSON())
	}
	client := connect.NewClient[text, text](&http.Client{Transport: transport}, url+"/a.S/"+method, options...)
	request := connect.NewRequest(&text{})
	request.Header().Set("Side", "Reply")
	request.Header().Set("Reply", reply)

	var got []string
	var header, trailer http.Header
	var err error
	if method == "One" {
		var response *connect.Response[text]
		if response, err = client.CallUnary(t.Context(), request); err == nil {
			got, header, trailer = []string{describe(response.Msg)}, response.Header(), response.Trailer()
		}
	} else {
		stream, callErr := client.CallServerStream(t.Context(), request)
		if callErr != nil {
			t.Fatal(callErr)
		}
		defer stream.Close()
		for stream.Receive() {
			got = append(got, describe(stream.Msg()))
		}
		err, header, trailer = stream.Err(), stream.ResponseHeader(), stream.ResponseTrailer()
	}
	accepted := err == nil
	if failure, ok := errors.AsType[*connect.Error](err); ok {
		// "unknown" is what connect-go makes of a code that it cannot read.
		accepted = connect.IsWireError(err) && failure.Code() == connect.CodeNotFound
		got = append(got, failure.Code().String(), failure.Message())
		for _, detail := range failure.Details() {
			value, err := detail.Value()
			got = append(got, fmt.Sprint(detail.Type(), describe(value), err))
		}
	}
	for _, fields := range []http.Header{header, trailer} {
		got = append(got, "tag="+joined(fields["X-Tag"]))
		for value := range strings.SplitSeq(joined(fields["X-Bin"]), ",") {
			data, err := connect.DecodeBinaryHeader(value)
			got, accepted = append(got, fmt.Sprintf("bin=%q,%v", data, err)), accepted && err == nil
		}
	}
	return clientResult{strings.Join(got, " "), accepted}
}

func askGRPCGo(t *testing.T, url, method, reply string) clientResult {
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "side", "reply", "reply", reply)
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: method == "Many"}, "/a.S/"+method)
	if err == nil {
		err = stream.SendMsg(&text{})
	}
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for err == nil {
		message := new(text)
		if err = stream.RecvMsg(message); err == nil {
			got = append(got, describe(message))
		}
	}
	ending := status.Convert(err)
	if err != io.EOF {
		got = append(got, ending.Code().String(), ending.Message())
		for _, detail := range ending.Details() {
			got = append(got, describe(detail.(proto.Message)))
		}
	}
	header, _ := stream.Header()
	for _, fields := range []metadata.MD{header, stream.Trailer()} {
		got = append(got, fmt.Sprintf("tag=%s bin=%q", joined(fields["x-tag"]), fields["x-bin"]))
	}
	return clientResult{strings.Join(got, " "), err == io.EOF || ending.Code() == codes.NotFound}
}
