// Command original is a task service that keeps its tasks in a JSON file.
// "original dump" prints what it has stored.
package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log"
	"net/http"
	"os"
	"slices"
	"sync"
)

const database = "tasks.json"

type task struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Owner string `json:"owner"`
	Done  bool   `json:"done"`
}

var (
	mu    sync.Mutex
	tasks = []task{}
)

func main() {
	data, err := os.ReadFile(database)
	if err == nil {
		err = json.Unmarshal(data, &tasks)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Fatal(err)
	}
	if len(os.Args) > 1 && os.Args[1] == "dump" {
		json.NewEncoder(os.Stdout).Encode(tasks)
		return
	}
	http.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("GET /tasks", locked(list))
	http.HandleFunc("POST /tasks", locked(create))
	http.HandleFunc("GET /tasks/{id}", locked(found(show)))
	http.HandleFunc("POST /tasks/{id}/done", locked(found(finish)))
	http.HandleFunc("DELETE /tasks/{id}", locked(found(remove)))
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

func locked(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		handle(w, r)
	}
}

func found(handle func(w http.ResponseWriter, index int)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if i := slices.IndexFunc(tasks, func(t task) bool { return t.ID == r.PathValue("id") }); i >= 0 {
			handle(w, i)
		} else {
			reply(w, http.StatusNotFound, map[string]string{"error": "no such task"})
		}
	}
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	json.NewEncoder(w).Encode(body)
}

func save() {
	data, _ := json.Marshal(tasks)
	if err := os.WriteFile(database, data, 0o600); err != nil {
		log.Fatal(err)
	}
}

func list(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, tasks) }

func show(w http.ResponseWriter, i int) { reply(w, http.StatusOK, tasks[i]) }

func create(w http.ResponseWriter, r *http.Request) {
	var t task
	if json.NewDecoder(r.Body).Decode(&t) != nil || t.Title == "" {
		reply(w, http.StatusBadRequest, map[string]string{"error": "a task needs a title"})
		return
	}
	t.ID, t.Done = rand.Text(), false
	tasks = append(tasks, t)
	save()
	w.Header().Set("Location", "http://"+r.Host+"/tasks/"+t.ID)
	reply(w, http.StatusCreated, t)
}

func finish(w http.ResponseWriter, i int) {
	if !tasks[i].Done {
		tasks[i].Done = true
		save()
		event, _ := json.Marshal(map[string]string{"event": "done", "task": tasks[i].ID})
		if response, err := http.Post(os.Getenv("WEBHOOK_URL"), "application/json", bytes.NewReader(event)); err == nil {
			response.Body.Close()
		}
	}
	show(w, i)
}

func remove(w http.ResponseWriter, i int) {
	tasks = slices.Delete(tasks, i, i+1)
	save()
	w.WriteHeader(http.StatusNoContent)
}
