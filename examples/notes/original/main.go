// This is the original notes client: it keeps notes in a service, and can export
// them to a file.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

type note struct {
	ID    string   `json:"id,omitempty"`
	Title string   `json:"title"`
	Body  string   `json:"body"`
	Tags  []string `json:"tags"`
}

func main() {
	if len(os.Args) < 2 {
		fail(2, "usage: notes add TITLE [TAG...] | list | show ID | export FILE")
	}
	args := os.Args[2:]
	switch command := os.Args[1]; {
	case command == "add" && len(args) > 0:
		add(args[0], args[1:])
	case command == "list":
		list()
	case command == "show" && len(args) == 1:
		var n note
		if call("GET", "/v1/notes/"+args[0], nil, &n) == http.StatusNotFound {
			fail(1, "no note "+args[0])
		}
		fmt.Printf("%s\n\n%s", n.Title, n.Body)
	case command == "export" && len(args) == 1:
		export(args[0])
	default:
		fail(2, "cannot "+strings.Join(os.Args[1:], " "))
	}
}

func add(title string, tags []string) {
	if title == "" {
		fail(2, "a note needs a title")
	}
	body, err := io.ReadAll(os.Stdin)
	check(err)
	n := note{Title: title, Body: string(body), Tags: tags}
	payload, err := json.Marshal(n)
	check(err)
	call("POST", "/v1/notes", payload, &n)
	check(os.WriteFile(filepath.Join(os.Getenv("HOME"), ".notes-last"), []byte(n.ID+"\n"), 0o644))
	fmt.Println("created", n.ID)
}

func list() {
	var notes []note
	call("GET", "/v1/notes", nil, &notes)
	for _, n := range notes {
		fmt.Printf("%s\t%s\n", n.ID, n.Title)
	}
	if len(notes) == 1 {
		fmt.Println("1 note")
	} else {
		fmt.Println(len(notes), "notes")
	}
}

func export(path string) {
	var notes []note
	call("GET", "/v1/notes", nil, &notes)
	var text strings.Builder
	for _, n := range notes {
		fmt.Fprintf(&text, "# %s\n%s", n.Title, n.Body)
	}
	check(os.WriteFile(path, []byte(text.String()), 0o600))
}

func call[T note | []note](method, path string, payload []byte, into *T) int {
	request, err := http.NewRequest(method, os.Getenv("NOTES_URL")+path, bytes.NewReader(payload))
	check(err)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("NOTES_TOKEN"))
	if payload != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusNotFound {
		check(json.NewDecoder(response.Body).Decode(into))
	}
	return response.StatusCode
}

func check(err error) {
	if err != nil {
		fail(1, err.Error())
	}
}

func fail(code int, message string) {
	fmt.Fprintln(os.Stderr, "notes:", message)
	os.Exit(code)
}
