// Echoserver repeats the credentials of each request, and the last login, in its reply.
package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"sync/atomic"
)

func main() {
	var login atomic.Value
	http.HandleFunc("/login", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		login.Store(string(body))
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "leak-session-777"})
	})
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Authorization")
		log.Println(key)
		fmt.Fprintln(w, os.Args[1], key)
		fmt.Fprintln(w, "rest:")
		fmt.Fprintln(w, r.URL, r.Header.Get("Cookie"), login.Load(), base64.StdEncoding.EncodeToString([]byte(key)))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
