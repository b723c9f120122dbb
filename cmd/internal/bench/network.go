package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/lockstep/lockstep/stub"
)

const item = `{"id":"n1","title":"milk"}`

func serveItem(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	io.WriteString(w, item)
}

func (b *bench) stubRate() error {
	var bare, recording []float64
	for range b.rounds {
		plain := httptest.NewServer(http.HandlerFunc(serveItem))
		rate, err := requestRate(plain.URL)
		plain.Close()
		if err != nil {
			return err
		}
		bare = append(bare, rate)

		server, err := stub.Start(stub.Config{Routes: []stub.Route{{Match: "GET /items/{id}", Reply: stub.Reply{JSON: item}}}})
		if err != nil {
			return err
		}
		rate, err = requestRate(server.URL())
		server.Close()
		if err != nil {
			return err
		}
		recording = append(recording, rate)
	}
	ratio := median(recording) / median(bare)
	figure("a bare net/http handler, thousands of requests a second", median(bare)/1000, "")
	b.target("the recording stub against it", ratio, "x", "at least 0.6x", ratio >= 0.6)
	return nil
}

// requestRate writes its requests by hand: the cost of a full client would hide
// that of the server.
func requestRate(url string) (float64, error) {
	const connections, each = 2, 20_000
	address := strings.TrimPrefix(url, "http://")
	request := []byte("GET /items/1 HTTP/1.1\r\nHost: " + address + "\r\nAccept: application/json\r\n\r\n")
	started := time.Now()
	err := inParallel(connections, func(int) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		defer conn.Close()
		replies := bufio.NewReader(conn)
		for i := 0; i < each && err == nil; i++ {
			if _, err = conn.Write(request); err == nil {
				_, err = replies.ReadSlice('}')
			}
		}
		return err
	})
	return connections * each / time.Since(started).Seconds(), err
}

func (b *bench) requests() error {
	oracle, candidate := httptest.NewServer(http.HandlerFunc(serveItem)), httptest.NewServer(http.HandlerFunc(serveItem))
	defer oracle.Close()
	defer candidate.Close()
	err := errors.Join(
		b.write("paths.txt", repeat(10_000, "/items/%d\n")),
		b.write("requests.jsonl", repeat(10_000, `{"id": "r%[1]d", "request": "GET /items/%[1]d"}`+"\n")),
		b.writeText("requests.yaml", fmt.Sprintf("oracle: %s\ncandidate: %s\ninclude: [requests.jsonl]\n", oracle.URL, candidate.URL)))
	if err != nil {
		return err
	}
	costs, err := b.measure(b.rounds,
		command{argv: []string{b.self, "-client", "paths.txt", oracle.URL, candidate.URL}},
		b.run("requests.yaml").expecting(0, "10000 same"))
	if err != nil {
		return err
	}
	figure("a bare Go client: 10,000 requests to each of two servers", costs[0].wall, " s")
	b.atMost("10,000 request cases against it", costs[1].wall/costs[0].wall, 2, "x")
	return nil
}

// pipelineRequests gets each path of a file in order, without waiting for each
// reply: the round trips of a side are no cost of lockstep's.
func pipelineRequests(args []string) error {
	list, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	paths, address := strings.Fields(string(list)), strings.TrimPrefix(args[1], "http://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		w := bufio.NewWriter(conn)
		for _, path := range paths {
			fmt.Fprintf(w, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, address)
		}
		w.Flush()
	}()
	replies := bufio.NewReader(conn)
	for range paths {
		response, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		response.Body.Close()
	}
	return nil
}

// bareClient gets each path of a file from each server, in parallel as lockstep does.
func bareClient(args []string) error {
	list, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	paths, servers := strings.Fields(string(list)), args[1:]
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: runtime.GOMAXPROCS(0)}}
	return inParallel(len(paths), func(i int) error {
		for _, server := range servers {
			response, err := client.Get(server + paths[i])
			if err != nil {
				return err
			}
			_, err = io.ReadAll(response.Body)
			if err := errors.Join(err, response.Body.Close()); err != nil {
				return err
			}
		}
		return nil
	})
}
