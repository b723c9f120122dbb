// Command api is a shop's support desk behind an HTTP API: POST /chat.
package main

import (
	"crypto/rand"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
)

var (
	orderNumber = regexp.MustCompile(`\b\d{4}\b`)

	mu sync.Mutex
	// orders holds the order that each conversation is about.
	orders = map[string]string{}
)

func main() {
	http.HandleFunc("POST /chat", chat)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

func chat(w http.ResponseWriter, r *http.Request) {
	var turn struct{ Conversation, Message string }
	if err := json.NewDecoder(r.Body).Decode(&turn); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if turn.Conversation == "" {
		turn.Conversation = rand.Text()
	}
	mu.Lock()
	defer mu.Unlock()
	if number := orderNumber.FindString(turn.Message); number != "" {
		orders[turn.Conversation] = number
	}
	intent, text := respond(strings.ToLower(turn.Message), orders[turn.Conversation])
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(map[string]string{"conversation": turn.Conversation, "intent": intent, "reply": text})
}

func respond(message, order string) (intent, text string) {
	switch {
	case order == "":
		return "clarify", "Which order is this about?"
	case strings.Contains(message, "cancel"):
		response, err := http.Post(os.Getenv("SHOP_URL")+"/orders/"+order+"/cancel", "", nil)
		if err == nil {
			response.Body.Close()
		}
		if err != nil || response.StatusCode != http.StatusOK {
			return "handoff", "Order " + order + " cannot be cancelled here."
		}
		return "cancel", "Order " + order + " is cancelled."
	}
	return "status", "Order " + order + " is on its way."
}
