// Stubclient makes, with Go's client, the calls that stub_four_clients.txtar
// makes with others.
package main

import (
	"bytes"
	"io"
	"log"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"strings"
)

func main() {
	reply, err := call(os.Args[1], os.Getenv("URL")+"/notes")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := io.Copy(os.Stdout, reply.Body); err != nil {
		log.Fatal(err)
	}
}

func call(kind, target string) (*http.Response, error) {
	fields := url.Values{"a": {"x y"}, "b": {"2"}}
	switch kind {
	case "get":
		return http.Get(target + "?" + fields.Encode())
	case "json":
		// Hiding the length makes the body chunked.
		return http.Post(target, "application/json", io.MultiReader(strings.NewReader(`{"n": 1, "title": "é"}`)))
	case "form":
		return http.PostForm(target, fields)
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	form.WriteField("title", "list")
	file, err := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", "a.txt")},
		"Content-Type":        {"text/plain"},
	})
	if err != nil {
		return nil, err
	}
	io.WriteString(file, "milk")
	form.Close()
	return http.Post(target, form.FormDataContentType(), &body)
}
