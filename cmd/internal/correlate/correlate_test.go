package correlate

import (
	"net/http"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

// recorded reads exchanges of the form "METHOD TARGET|request header|body|status|reply header|reply".
func recorded(lines ...string) (list []cases.Exchange) {
	header := func(field, body string) http.Header {
		h := http.Header{}
		if name, value, ok := strings.Cut(field, ": "); ok {
			h.Set(name, value)
		}
		switch {
		case strings.HasPrefix(body, "<"):
			h.Set("Content-Type", "text/html")
		case strings.ContainsAny(body, "{["):
			h.Set("Content-Type", "application/json")
		case body != "":
			h.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		return h
	}
	for _, line := range lines {
		parts := strings.Split(line, "|")
		method, target, _ := strings.Cut(parts[0], " ")
		status := map[string]int{"200": 200, "201": 201, "302": 302, "404": 404}[parts[3]]
		list = append(list, cases.Exchange{Proxied: observe.Proxied{
			Method: method, Origin: "http://old.test", Target: target, Header: header(parts[1], parts[2]), Body: []byte(parts[2]),
			Status: status, ReplyHeader: header(parts[4], parts[5]), Reply: []byte(parts[5]),
		}})
	}
	return list
}

func TestLinks(t *testing.T) {
	for _, row := range []struct {
		reason     string
		exchanges  []cases.Exchange
		cases      int
		has, lacks []string
		notes      string
	}{
		{"a small number that merely recurs", recorded(`GET /stats|||200||{"count":2}`, `GET /pages?size=2|||200||[]`), 2, nil, []string{"capture"}, ""},
		{"a counter's id after its noun", recorded(`POST /posts||{"a":"b"}|201||{"id":2}`, `GET /users/2|||200||{}`, `GET /posts/2|||200||{"id":2}`),
			2, []string{"/posts/${{ post_id }}", "/users/2"}, []string{"volatile"}, ""},
		{"an id that a reply only repeats", recorded(`POST /posts||{"a":"b"}|201||{"id":2}`, `POST /comments||{"postId":2}|201||{"id":7,"postId":2}`, `GET /posts/2|||200||{}`),
			1, []string{"/posts/${{ post_id }}"}, []string{"post_id_2"}, ""},
		{"a Location", recorded(`POST /jobs||{"a":"b"}|201|Location: http://old.test/jobs/9f8e7d6c5b4a|`, `GET /jobs/9f8e7d6c5b4a|||200||{}`),
			1, []string{"header: Location", "volatile: true"}, []string{"9f8e7d"}, ""},
		{"a cursor", recorded(`GET /items|||200||{"next_cursor":"eyJwIjoyfQ9x"}`, `GET /items?cursor=eyJwIjoyfQ9x|||200||{}`),
			1, []string{"${{ next_cursor }}"}, []string{"eyJw"}, ""},
		{"a form with a CSRF field and a cookie", recorded(
			`GET /login|||200|Set-Cookie: sid=5f4dcc3b5aa765d61d83; Path=/|<input type="hidden" name="_csrf" value="Zk3x9Qm2Lp7Ty4Vb">`,
			`POST /login|Cookie: sid=5f4dcc3b5aa765d61d83|_csrf=Zk3x9Qm2Lp7Ty4Vb&password=correct-horse|302|Location: /|`),
			1, []string{"${{ csrf }}", "header: Set-Cookie", "secret: true", "env.PASSWORD"}, []string{"Zk3x9", "5f4dcc", "correct-horse"}, ""},
		{"two logins that give one token", recorded(`POST /register||{"a":"b"}|201||{"accessToken":"Zk3x9Qm2Lp7Ty4Vb"}`, `POST /login||{"c":"d"}|200||{"accessToken":"Zk3x9Qm2Lp7Ty4Vb"}`,
			`GET /me|Authorization: Bearer Zk3x9Qm2Lp7Ty4Vb||200||{}`), 1, []string{"Bearer ${{ access_token_2 }}"}, []string{"Zk3x9"}, ""},
		{"a list shows an earlier write", recorded(`POST /tags||{"a":"b"}|201||{}`, `GET /tags|||200||[]`, `GET /health|||200||{}`), 2, nil, nil, ""},
		{"polling", recorded(`GET /job|||404||`, `GET /job|||404||`, `GET /job|||200||{}`), 1, []string{"eventually"}, []string{"404"}, "as polling: 2 requests"},
		{"a token from before the recording", recorded(`GET /me|Authorization: Bearer Zk3x9Qm2Lp7Ty4Vb||200||{}`), 1, []string{"env."}, []string{"Zk3x9"}, "step 1: no reply handed out the credential"},
	} {
		result, err := Cases(row.exchanges, Options{})
		if err != nil {
			t.Fatal(err)
		}
		text, err := cases.Format(result.Cases)
		if notes := strings.Join(result.Notes, "\n"); err != nil || len(result.Cases) != row.cases || !strings.Contains(notes, row.notes) {
			t.Errorf("%s: %v, %d cases, notes %q:\n%s", row.reason, err, len(result.Cases), notes, text)
		}
		for wanted, parts := range map[bool][]string{true: row.has, false: row.lacks} {
			for _, part := range parts {
				if strings.Contains(string(text), part) != wanted {
					t.Errorf("%s: having %q should be %t:\n%s", row.reason, part, wanted, text)
				}
			}
		}
	}
}
