package stub

import (
	"errors"
	"fmt"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const (
	retryDetail = `{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3s"}`
	infoDetail  = `{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "${{ json.fileName }}"}`
)

func failingRoutes(details string) []Route {
	failure := &RPCError{Code: "unavailable", Message: "busy", Details: details}
	return []Route{
		{RPC: "test.v1.Files/Get", Reply: Reply{Error: failure}},
		{RPC: "test.v1.Files/List", Reply: Reply{Messages: []string{"{}"}, Error: failure}},
	}
}

// detailText describes what a client library made of a detail.
func detailText(detail any) string {
	switch d := detail.(type) {
	case *errdetails.RetryInfo:
		return "retry " + d.RetryDelay.AsDuration().String()
	case *errdetails.ErrorInfo:
		return "reason " + d.Reason
	}
	return fmt.Sprint(detail)
}

func connectDetails(t *testing.T, err error) (texts []string) {
	t.Helper()
	failure, ok := errors.AsType[*connect.Error](err)
	if !ok {
		t.Fatalf("got the error %v", err)
	}
	texts = []string{failure.Error()}
	for _, detail := range failure.Details() {
		value, err := detail.Value()
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, detailText(value))
	}
	return texts
}

func TestErrorDetailsReachClients(t *testing.T) {
	f := begin(t, Config{Protos: protos, Routes: failingRoutes("[" + retryDetail + "," + infoDetail + "]")}, Options{})
	want := []string{"unavailable: busy", "retry 3s", "reason a"}
	client, base := f.client("h2c")
	for name, speak := range protocols {
		t.Run(name, func(t *testing.T) {
			_, err := connect.NewClient[file, file](client, base+service+"Get", speak).CallUnary(t.Context(), connect.NewRequest(&file{FileName: "a"}))
			equal(t, connectDetails(t, err), want)
			list, err := connect.NewClient[file, file](client, base+service+"List", speak).CallServerStream(t.Context(), connect.NewRequest(&file{FileName: "a"}))
			if err != nil {
				t.Fatal(err)
			}
			defer list.Close()
			equal(t, []bool{list.Receive(), list.Receive()}, []bool{true, false})
			equal(t, connectDetails(t, list.Err()), want)
		})
	}

	conn, err := grpc.NewClient(f.addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	failure := status.Convert(conn.Invoke(t.Context(), service+"Get", &file{FileName: "a"}, new(file)))
	got := []string{failure.Code().String() + " " + failure.Message()}
	for _, detail := range failure.Details() {
		got = append(got, detailText(detail))
	}
	equal(t, got, []string{"Unavailable busy", "retry 3s", "reason a"})
}

func TestErrorDetailsFromAHandler(t *testing.T) {
	f := serveRoutes(t, Route{RPC: "test.v1.Files/Get", Reply: Reply{Handler: `echo '{"error": {"code": "aborted", "message": "m", "details": [` + retryDetail + `]}}'`}})
	client, base := f.client("h2c")
	_, err := connect.NewClient[file, file](client, base+service+"Get", connect.WithGRPC()).CallUnary(t.Context(), connect.NewRequest(&file{}))
	equal(t, connectDetails(t, err), []string{"aborted: m", "retry 3s"})
}

func TestErrorDetailsAreCheckedWithoutProtos(t *testing.T) {
	for details, want := range map[string]string{
		`[{"retryDelay": "1s"}]`:                                                `detail 1 has no "@type"`,
		`[{"@type": "type.googleapis.com/a.Typo"}]`:                             "unknown type a.Typo",
		`[{"@type": "type.googleapis.com/google.rpc.RetryInfo", "wait": "1s"}]`: "wait",
		retryDetail: "details must be a list",
	} {
		failsWith(t, (&Config{Routes: failingRoutes(details)}).Validate(), want)
	}
}
