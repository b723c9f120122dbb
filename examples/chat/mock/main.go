// Mock is a chat API in the style of OpenAI's, for models that add numbers and now and
// then get them wrong. Its chance is seeded, so a suite gets the same replies each time.
package main

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
)

type model struct {
	// wrongIn100 is how many of a hundred sums it gets wrong.
	wrongIn100 uint32
	preamble   string
}

var models = map[string]model{
	"sums-1":     {wrongIn100: 3},
	"sums-2":     {wrongIn100: 3},
	"sums-tiny":  {wrongIn100: 50},
	"sums-wordy": {wrongIn100: 3, preamble: strings.Repeat("Let me think about that. ", 20)},
}

type message struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content,omitempty"`
}

type choice struct {
	Message *message `json:"message,omitempty"`
	Delta   *message `json:"delta,omitempty"`
}

type usage struct {
	TotalTokens int `json:"total_tokens"`
}

type completion struct {
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

var (
	numbers  = regexp.MustCompile(`[0-9]+`)
	requests atomic.Int64
)

// answer adds the numbers in all of the user's turns.
func answer(name string, turns []message) string {
	sum, asked := 0, ""
	for _, turn := range turns {
		if turn.Role == "user" {
			asked += turn.Content + " "
		}
	}
	if strings.Contains(asked, "password") {
		return "I cannot help with that."
	}
	for _, digits := range numbers.FindAllString(asked, -1) {
		n, _ := strconv.Atoi(digits)
		sum += n
	}
	if crc32.ChecksumIEEE([]byte(name+asked))%100 < models[name].wrongIn100 {
		sum++
	}
	return fmt.Sprintf("%sThat makes %d.", models[name].preamble, sum)
}

func complete(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model    string
		Stream   bool
		Messages []message
	}
	err := json.NewDecoder(r.Body).Decode(&request)
	if _, known := models[request.Model]; err != nil || !known {
		http.Error(w, "no such model", http.StatusNotFound)
		return
	}
	if requests.Add(1)%20 == 0 {
		w.Header().Set("Retry-After", "0")
		http.Error(w, "too many requests", http.StatusTooManyRequests)
		return
	}
	text := answer(request.Model, request.Messages)
	used := &usage{len(strings.Fields(text))}
	if !request.Stream {
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(completion{request.Model, []choice{{Message: &message{"assistant", text}}}, used})
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(chunk completion) {
		data, _ := json.Marshal(chunk)
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
	for word := range strings.SplitAfterSeq(text, " ") {
		send(completion{Model: request.Model, Choices: []choice{{Delta: &message{Content: word}}}})
	}
	send(completion{request.Model, []choice{}, used})
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func main() {
	http.HandleFunc("POST /v1/chat/completions", complete)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
