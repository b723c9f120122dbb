// Peer is the Go port of server.js and client.js. $BUG names a change to plant in it.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

var ctx = context.Background()

// unless returns right, or wrong if that bug is planted.
func unless[T any](bug string, right, wrong T) T {
	if os.Getenv("BUG") == bug {
		return wrong
	}
	return right
}

func main() {
	if len(os.Args) > 1 {
		subscribe(os.Args[1])
		return
	}
	http.HandleFunc("POST /login", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "user=ada")
		w.WriteHeader(http.StatusNoContent)
	})
	http.HandleFunc("GET /feed", serve)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

func serve(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Cookie") != "user=ada" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	c, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{unless("protocol", "chat.v1", "chat.v2")}})
	if err != nil {
		return
	}
	defer c.CloseNow()
	session := r.URL.Query().Get("session")
	if session == "" {
		session = rand.Text()
	}
	wsjson.Write(ctx, c, map[string]string{"type": "hello", "session": session})
	for {
		kind, data, err := c.Read(ctx)
		if err != nil {
			return
		}
		var m struct {
			Op, Session string
			A, B        int
		}
		json.Unmarshal(data, &m)
		switch {
		case kind == websocket.MessageBinary:
			slices.Reverse(data)
			c.Write(ctx, unless("type", websocket.MessageBinary, websocket.MessageText), data)
		case m.Session != session:
			c.Close(unless("close", websocket.StatusPolicyViolation, 4001), "unknown session")
		case m.Op == "quit":
			c.Close(websocket.StatusNormalClosure, "bye")
		default:
			for range unless("extra", 1, 2) {
				c.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"sum":%d,"type":"sum"}`, unless("value", m.A+m.B, m.A*m.B)))
			}
		}
	}
}

func subscribe(base string) {
	c, _, err := websocket.Dial(ctx, base+"/feed", &websocket.DialOptions{Subprotocols: []string{"chat.v2", "chat.v1"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Subprotocol())
	for {
		_, data, err := c.Read(ctx)
		if closed, ok := errors.AsType[websocket.CloseError](err); ok {
			fmt.Println("closed", int(closed.Code), closed.Reason)
			return
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(data))
		if string(data) == "hello" {
			c.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"id":7,"op":%q}`, unless("value", "subscribe", "follow")))
			for range unless("extra", 1, 2) {
				c.Write(ctx, websocket.MessageBinary, []byte{255, 0})
			}
		}
	}
}
