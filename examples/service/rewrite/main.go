// Command rewrite is the task service again, on a CSV file and with other ids.
// "rewrite dump" prints what it has stored. Its four planted differences are
// marked.
package main

import (
	"bytes"
	"crypto/rand"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const database = "tasks.csv"

type task struct {
	Done  bool   `json:"done"`
	ID    string `json:"id"`
	Owner string `json:"owner"`
	Title string `json:"title"`
}

type problem struct {
	Error string `json:"error"`
}

type service struct {
	mu    sync.Mutex
	tasks []task
}

func main() {
	s := &service{}
	if err := s.load(); err != nil {
		log.Fatal(err)
	}
	if len(os.Args) > 1 && os.Args[1] == "dump" {
		json.NewEncoder(os.Stdout).Encode(append([]task{}, s.tasks...))
		return
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /tasks", s.list)
	mux.HandleFunc("POST /tasks", s.create)
	mux.HandleFunc("GET /tasks/{id}", s.show)
	mux.HandleFunc("POST /tasks/{id}/done", s.finish)
	mux.HandleFunc("DELETE /tasks/{id}", s.remove)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		mux.ServeHTTP(w, r)
	})))
}

func (s *service) load() error {
	data, err := os.ReadFile(database)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	r := csv.NewReader(bytes.NewReader(data))
	r.FieldsPerRecord = 4
	rows, readErr := r.ReadAll()
	for _, row := range rows {
		s.tasks = append(s.tasks, task{ID: row[0], Title: row[1], Owner: row[2], Done: row[3] == "true"})
	}
	return errors.Join(err, readErr)
}

func (s *service) save() {
	var rows [][]string
	for _, t := range s.tasks {
		// Planted: the owner is stored in lower case, which no response shows.
		rows = append(rows, []string{t.ID, t.Title, strings.ToLower(t.Owner), strconv.FormatBool(t.Done)})
	}
	var data bytes.Buffer
	csv.NewWriter(&data).WriteAll(rows)
	if err := os.WriteFile(database, data.Bytes(), 0o600); err != nil {
		log.Fatal(err)
	}
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.Encode(body)
}

// find answers 404 itself when it returns nil.
func (s *service) find(w http.ResponseWriter, r *http.Request) *task {
	for i := range s.tasks {
		if s.tasks[i].ID == r.PathValue("id") {
			return &s.tasks[i]
		}
	}
	reply(w, http.StatusNotFound, problem{"no such task"})
	return nil
}

func (s *service) list(w http.ResponseWriter, _ *http.Request) {
	// Planted: before the first task the slice is nil, which is written as null.
	reply(w, http.StatusOK, s.tasks)
}

func (s *service) show(w http.ResponseWriter, r *http.Request) {
	if t := s.find(w, r); t != nil {
		reply(w, http.StatusOK, t)
	}
}

func (s *service) create(w http.ResponseWriter, r *http.Request) {
	var t task
	if json.NewDecoder(r.Body).Decode(&t) != nil || t.Title == "" {
		reply(w, http.StatusBadRequest, problem{"a task needs a title"})
		return
	}
	t.ID, t.Done = "task_"+strings.ToLower(rand.Text()[:12]), false
	s.tasks = append(s.tasks, t)
	s.save()
	w.Header().Set("Location", "http://"+r.Host+"/tasks/"+t.ID)
	reply(w, http.StatusCreated, t)
}

func (s *service) finish(w http.ResponseWriter, r *http.Request) {
	t := s.find(w, r)
	if t == nil {
		return
	}
	// Planted: the webhook is called even if the task was done before.
	t.Done = true
	s.save()
	event := fmt.Sprintf(`{"task": %q, "event": "done"}`, t.ID)
	if response, err := http.Post(os.Getenv("WEBHOOK_URL"), "application/json", strings.NewReader(event)); err == nil {
		response.Body.Close()
	}
	reply(w, http.StatusOK, t)
}

func (s *service) remove(w http.ResponseWriter, r *http.Request) {
	// Planted: a task that does not exist is deleted without complaint.
	s.tasks = slices.DeleteFunc(s.tasks, func(t task) bool { return t.ID == r.PathValue("id") })
	s.save()
	w.WriteHeader(http.StatusNoContent)
}
