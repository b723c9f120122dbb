// Notesapi is a small service with logins, random ids, ETags and a job to poll. Its
// argument plants a bug: "update" loses a title, and "owner" lets anyone delete a note.
//
// It listens on $PORT, or on any port, whose URL it then writes to the file $URL_FILE.
package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
)

type note struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	owner string
	etag  string
}

type service struct {
	mu    sync.Mutex
	users map[string]string
	notes map[string]*note
	polls int
}

func main() {
	s := &service{users: map[string]string{}, notes: map[string]*note{}}
	s.handle("POST /login", false, s.login)
	s.handle("POST /notes", true, s.create)
	s.handle("/notes/{id}", true, s.item)
	s.handle("GET /job", false, func(http.ResponseWriter, *http.Request, string) (int, any) {
		if s.polls++; s.polls < 3 {
			return 200, map[string]string{"state": "running"}
		}
		return 200, map[string]string{"state": "done"}
	})
	s.handle("GET /count", false, func(http.ResponseWriter, *http.Request, string) (int, any) { return 200, len(s.notes) })
	s.handle("GET /about", false, func(http.ResponseWriter, *http.Request, string) (int, any) {
		return 200, map[string]string{"variant": strings.Join(os.Args[1:], "")}
	})
	listener, err := net.Listen("tcp", "127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "0"))
	if err == nil && os.Getenv("URL_FILE") != "" {
		err = os.WriteFile(os.Getenv("URL_FILE"), fmt.Append(nil, "http://", listener.Addr()), 0o644)
	}
	if err == nil {
		err = http.Serve(listener, nil)
	}
	log.Fatal(err)
}

func (s *service) handle(pattern string, needsUser bool, answer func(w http.ResponseWriter, r *http.Request, user string) (int, any)) {
	http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		status, body := 401, any("log in")
		if user := s.users[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]; user != "" || !needsUser {
			status, body = answer(w, r, user)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		json.NewEncoder(w).Encode(body)
	})
}

func (s *service) login(_ http.ResponseWriter, r *http.Request, _ string) (int, any) {
	var sent struct{ User, Password string }
	if json.NewDecoder(r.Body).Decode(&sent); sent.Password != "correct-horse-9" {
		return 401, "wrong password"
	}
	token := "t1" + rand.Text()
	s.users[token] = sent.User
	return 200, map[string]string{"token": token}
}

func (s *service) create(w http.ResponseWriter, r *http.Request, user string) (int, any) {
	n := &note{ID: "n1" + strings.ToLower(rand.Text()) + "2", owner: user, etag: `"e1` + rand.Text() + `2"`}
	if json.NewDecoder(r.Body).Decode(&struct{ Title *string }{&n.Title}) != nil || n.Title == "" || len(n.Title) > 10 {
		return 422, "bad title"
	}
	s.notes[n.ID] = n
	w.Header().Set("Location", "/notes/"+n.ID)
	return 201, n
}

func (s *service) item(w http.ResponseWriter, r *http.Request, user string) (int, any) {
	n := s.notes[r.PathValue("id")]
	switch {
	case n == nil:
		return 404, "no such note"
	case n.owner != user && (r.Method != "DELETE" || !slices.Contains(os.Args, "owner")):
		return 403, "not yours"
	case r.Header.Get("If-Match") != "" && r.Header.Get("If-Match") != n.etag:
		return 412, "changed"
	case r.Method == "DELETE":
		delete(s.notes, n.ID)
	case r.Method == "PUT" && slices.Contains(os.Args, "update"):
		return 200, "saved"
	case r.Method == "PUT":
		json.NewDecoder(r.Body).Decode(&struct{ Title *string }{&n.Title})
		return 200, "saved"
	case r.Header.Get("Accept") == "application/json":
		w.Header().Set("ETag", n.etag)
	}
	return 200, n
}
