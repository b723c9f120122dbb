package stub_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/lockstep/lockstep/stub"
)

// A test starts a stub, points the code under test at its URL, and then looks at
// what was sent.
func Example() {
	server, err := stub.Start(stub.Config{Routes: []stub.Route{{
		Match: "POST /v1/notes",
		Reply: stub.Reply{Status: 201, JSON: `{"id": "n1", "title": "${{ json.title }}"}`},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	reply, err := http.Post(server.URL()+"/v1/notes", "application/json", strings.NewReader(`{"title": "milk"}`))
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Status, string(body))

	requests, err := server.Requests()
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range requests {
		fmt.Println(r.Method, r.Path, r.Body.Data.Get("title").Text)
	}
	// Output:
	// 201 Created {"id":"n1","title":"milk"}
	// POST /v1/notes milk
}
