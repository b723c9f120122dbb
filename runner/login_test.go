package runner_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockstep/lockstep/runner"
)

// ownedNotes knows a user by a token, and by a cookie too. A lax one lets anyone delete.
func ownedNotes(t *testing.T, lax bool) string {
	var serial atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("POST /login/{user}", func(w http.ResponseWriter, r *http.Request) {
		user := r.PathValue("user")
		http.SetCookie(w, &http.Cookie{Name: "who", Value: user, Path: "/"})
		fmt.Fprintf(w, `{"token": "%s-token-%t-%d", "id": "id-%[1]s"}`, user, lax, serial.Add(1))
	})
	user := func(r *http.Request) string {
		name, _, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "-")
		return name
	}
	mux.HandleFunc("GET /me/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s;%s;%s", user(r), r.Header.Get("Cookie"), strings.TrimPrefix(r.URL.Path, "/me/"))
	})
	mux.HandleFunc("POST /notes", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, `{"id": "note-%s"}`, user(r)) })
	mux.HandleFunc("DELETE /notes/{id}", func(w http.ResponseWriter, r *http.Request) {
		if !lax && r.PathValue("id") != "note-"+user(r) {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestLogins(t *testing.T) {
	side := func(url string) string {
		login := func(user string) string {
			return "[{request: POST /login/" + user + ", capture: {token: {json: $.token, secret: true}, id: $.id}}]"
		}
		return fmt.Sprintf("{url: %q, headers: {Authorization: 'Bearer ${{ token }}'}, login: %s, logins: {ada: %s, bob: %s, guest: []}}", url, login("root"), login("ada"), login("bob"))
	}
	report := run(t, load(t, "oracle: "+side(ownedNotes(t, false))+"\ncandidate: "+side(ownedNotes(t, true))+`
cases:
  - {id: own, request: 'GET /me/${{ id }}', expect: {body: root;who=root;id-root}}
  - {id: named, as: ada, request: 'GET /me/${{ id }}', expect: {body: 'ada;who=ada;${{ id }}'}}
  - {id: none, as: null, request: GET /me/, expect: {body: ;;}}
  - {id: no-steps, as: guest, request: GET /me/, expect: {body: ;;}}
  - {id: each, matrix: {role: [ada, null]}, as: '${{ role }}', request: GET /me/, expect: {body: {matches: '^(${{ role }})?;'}}}
  - id: mixed
    as: ada
    steps:
      - {request: 'GET /me/${{ id }}', expect: {body: 'ada;who=ada;${{ id }}'}}
      - {as: bob, request: 'GET /me/${{ id }}+${{ ada.id }}', expect: {body: 'bob;who=bob;${{ id }}+id-ada'}}
      - {as: null, request: GET /me/, expect: {body: ;;}}
      - {request: GET /me/, expect: {body: ada;who=ada;}}
  - id: deletes-for-another
    steps:
      - {as: ada, request: POST /notes, capture: {id: $.id}}
      - {as: bob, request: 'DELETE /notes/${{ id }}'}
  - id: lacks-the-capture
    steps: [{request: GET /me/}, {as: null, request: 'GET /me/${{ token }}'}]
`), runner.Options{})
	expectOutcomes(t, report, map[string]string{
		"own": "same", "named": "same", "none": "same", "no-steps": "same", "each[role=ada]": "same", "each[role=null]": "same",
		"mixed": "same", "deletes-for-another": "differs response", "lacks-the-capture": "error",
	})
}

func TestVars(t *testing.T) {
	answer := func(pattern, parameter string) string {
		mux := http.NewServeMux()
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.FormValue(parameter), r.Header.Get(parameter))
		})
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		return server.URL
	}
	report := run(t, load(t, fmt.Sprintf(`
oracle: {url: %q, vars: {root: /api/v1, size: _limit, old: 1}}
candidate: {url: %q, vars: {root: "", size: per_page}}
cases:
  - id: spelled
    request: {path: '${{ vars.root }}/notes', query: {'${{ vars.size }}': 2}, headers: {'${{ vars.size }}': 3}}
    expect: {body: '23'}
  - {id: one-sided, request: 'GET /notes/${{ vars.old }}'}
`, answer("/api/v1/notes", "_limit"), answer("/notes", "per_page"))), runner.Options{})
	expectOutcomes(t, report, map[string]string{"spelled": "same", "one-sided": "error"})

	report = run(t, load(t, `
oracle: {command: [printf, '%s %s\n'], vars: {flags: [a, b]}}
candidate: {command: echo, vars: {flags: a b}}
cases: [{id: spliced, args: ['${{ vars.flags }}'], expect: {stdout: "a b\n"}}]
`), runner.Options{})
	expectOutcomes(t, report, map[string]string{"spliced": "same"})
}
