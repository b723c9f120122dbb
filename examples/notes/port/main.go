// This is a rewrite of the notes client, with five planted differences. Each is
// marked below, and listed in the example's README.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

type entry struct {
	// Planted (traffic): without tags the original sends an empty list, not nothing.
	Tags  []string `json:"tags,omitempty"`
	Body  string   `json:"body"`
	Title string   `json:"title"`
	ID    string   `json:"id,omitempty"`
}

type usageError struct{ error }

var errMissing = errors.New("not found")

func main() {
	err := dispatch(os.Args[1:])
	if err == nil {
		return
	}
	fmt.Fprintf(os.Stderr, "notes: %v\n", err)
	if errors.As(err, new(usageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}

func dispatch(words []string) error {
	if len(words) == 0 {
		return usageError{errors.New("usage: notes add TITLE [TAG...] | list | show ID | export FILE")}
	}
	switch verb, rest := words[0], words[1:]; {
	case verb == "add" && len(rest) >= 1:
		return create(entry{Title: rest[0], Tags: rest[1:]})
	case verb == "show" && len(rest) == 1:
		found, err := fetch[entry]("/"+rest[0], "")
		if errors.Is(err, errMissing) {
			// Planted (stderr): the original says "no note ID".
			return fmt.Errorf("note %s not found", rest[0])
		}
		fmt.Print(found.Title, "\n\n", found.Body)
		return err
	case verb == "list":
		return printAll()
	case verb == "export" && len(rest) == 1:
		return saveAll(rest[0])
	}
	return usageError{fmt.Errorf("cannot %s", strings.Join(words, " "))}
}

func create(draft entry) error {
	if draft.Title == "" {
		// Planted (exit): this should be a usageError, and exit 2.
		return errors.New("a note needs a title")
	}
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	draft.Body = string(text)
	document, _ := json.MarshalIndent(draft, "", "  ")
	saved, err := fetch[entry]("", string(document))
	if err != nil {
		return err
	}
	fmt.Printf("created %s\n", saved.ID)
	return os.WriteFile(os.ExpandEnv("$HOME/.notes-last"), fmt.Appendln(nil, saved.ID), 0o644)
}

func printAll() error {
	all, err := fetch[[]entry]("", "")
	if err != nil {
		return err
	}
	for _, e := range all {
		fmt.Println(e.ID + "\t" + e.Title)
	}
	// Planted (stdout): the original says "1 note".
	fmt.Printf("%d notes\n", len(all))
	return nil
}

func saveAll(name string) error {
	all, err := fetch[[]entry]("", "")
	if err != nil {
		return err
	}
	var markdown []byte
	for _, e := range all {
		markdown = append(markdown, "# "+e.Title+"\n"+e.Body...)
	}
	// Planted (files): the original keeps an export private, with mode 0600.
	return os.WriteFile(name, markdown, 0o644)
}

// fetch gets a resource, or posts document if there is one.
func fetch[T entry | []entry](suffix, document string) (result T, err error) {
	method, header := http.MethodGet, http.Header{"Authorization": {os.ExpandEnv("Bearer $NOTES_TOKEN")}}
	if document != "" {
		method, header["Content-Type"] = http.MethodPost, []string{"application/json"}
	}
	request, err := http.NewRequest(method, os.ExpandEnv("$NOTES_URL/v1/notes")+suffix, strings.NewReader(document))
	if err != nil {
		return result, err
	}
	request.Header = header
	reply, err := new(http.Client).Do(request)
	if err != nil {
		return result, err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusNotFound {
		return result, errMissing
	}
	err = json.NewDecoder(reply.Body).Decode(&result)
	return result, err
}
