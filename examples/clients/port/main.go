// A port of the boxes client to connect-go, which sends compressed binary
// messages. Its planted differences are marked.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

type box struct {
	BoxID, Image, State string
}

func main() {
	command, operand := "", ""
	if len(os.Args) == 3 {
		command, operand = os.Args[1], os.Args[2]
	}
	err := errors.New("usage: boxes list | create IMAGE | remove ID | logs ID")
	switch {
	case len(os.Args) == 2 && os.Args[1] == "list":
		err = list()
	case command == "create":
		err = create(operand)
	case command == "remove":
		err = call(http.MethodDelete, "/v1/boxes/"+operand, "", nil)
	case command == "logs":
		err = tail(operand)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "boxes:", err)
		os.Exit(1)
	}
}

func list() error {
	var boxes []box
	err := call(http.MethodGet, "/v1/boxes", "", &boxes)
	for _, b := range boxes {
		fmt.Println(b.BoxID, b.Image, b.State)
	}
	return err
}

func create(image string) error {
	// Planted: the original sends the name as it was typed.
	body, err := json.MarshalIndent(map[string]string{"image": strings.ToLower(image)}, "", "  ")
	if err != nil {
		return err
	}
	var created box
	if err := call(http.MethodPost, "/v1/boxes", string(body), &created); err != nil {
		return err
	}
	fmt.Println(created.BoxID)
	return nil
}

func call(method, path, body string, out any) error {
	// Planted: the original tries three times.
	const attempts = 2
	for attempt := 1; ; attempt++ {
		request, err := http.NewRequest(method, os.Getenv("BOXES_URL")+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		if body != "" {
			request.Header.Set("Content-Type", "application/json; charset=utf-8")
		}
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		switch {
		case reply.StatusCode == http.StatusServiceUnavailable && attempt < attempts:
			continue
		case reply.StatusCode >= 400:
			return errors.New(reply.Status)
		case out == nil:
			return nil
		}
		return json.NewDecoder(reply.Body).Decode(out)
	}
}

func tail(id string) error {
	client := connect.NewClient[wrapperspb.StringValue, wrapperspb.StringValue](
		http.DefaultClient, os.Getenv("BOXES_URL")+"/boxes.v1.Logs/Tail", connect.WithSendGzip())
	stream, err := client.CallServerStream(context.Background(), connect.NewRequest(wrapperspb.String(id)))
	if err != nil {
		return err
	}
	defer stream.Close()
	for stream.Receive() {
		fmt.Println(stream.Msg().Value)
	}
	// Planted: a stream that breaks off passes for one that ended.
	if !connect.IsWireError(stream.Err()) {
		return nil
	}
	return stream.Err()
}
