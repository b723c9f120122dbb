// The original client of the boxes API. It speaks Connect by hand, in JSON.
package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

type box struct {
	ID    string `json:"boxID,omitempty"`
	Image string `json:"image"`
	State string `json:"state,omitempty"`
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "boxes:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "list":
		var boxes []box
		err := call(http.MethodGet, "/v1/boxes", nil, &boxes)
		for _, b := range boxes {
			fmt.Println(b.ID, b.Image, b.State)
		}
		return err
	case len(args) == 2 && args[0] == "create":
		created := box{Image: args[1]}
		if err := call(http.MethodPost, "/v1/boxes", &created, &created); err != nil {
			return err
		}
		fmt.Println(created.ID)
		return nil
	case len(args) == 2 && args[0] == "remove":
		return call(http.MethodDelete, "/v1/boxes/"+args[1], nil, nil)
	case len(args) == 2 && args[0] == "logs":
		return tail(args[1])
	}
	return errors.New("usage: boxes list | create IMAGE | remove ID | logs ID")
}

// call tries three times while the API says that it is unavailable.
func call(method, path string, in *box, out any) error {
	for attempt := 1; ; attempt++ {
		var body bytes.Buffer
		if in != nil {
			if err := json.NewEncoder(&body).Encode(in); err != nil {
				return err
			}
		}
		request, err := http.NewRequest(method, os.Getenv("BOXES_URL")+path, &body)
		if err != nil {
			return err
		}
		if in != nil {
			request.Header.Set("Content-Type", "application/json")
		}
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		switch {
		case reply.StatusCode == http.StatusServiceUnavailable && attempt < 3:
			continue
		case reply.StatusCode >= 400:
			return errors.New(reply.Status)
		case out == nil:
			return nil
		}
		return json.NewDecoder(reply.Body).Decode(out)
	}
}

// tail reads a Connect stream, in which each message follows a byte of flags and
// its length.
func tail(id string) error {
	const endOfStream = 0x02
	message, err := json.Marshal(id)
	if err != nil {
		return err
	}
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	reply, err := http.Post(os.Getenv("BOXES_URL")+"/boxes.v1.Logs/Tail", "application/connect+json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	for {
		var prefix [5]byte
		if _, err := io.ReadFull(reply.Body, prefix[:]); err != nil {
			return errors.New("the log broke off")
		}
		message := make([]byte, binary.BigEndian.Uint32(prefix[1:]))
		if _, err := io.ReadFull(reply.Body, message); err != nil {
			return errors.New("the log broke off")
		}
		if prefix[0]&endOfStream != 0 {
			var end struct {
				Error *struct{ Code, Message string }
			}
			if err := json.Unmarshal(message, &end); err != nil || end.Error == nil {
				return err
			}
			return fmt.Errorf("%s: %s", end.Error.Code, end.Error.Message)
		}
		var line string
		if err := json.Unmarshal(message, &line); err != nil {
			return err
		}
		fmt.Println(line)
	}
}
