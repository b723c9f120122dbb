package correlate

import (
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/internal/secret"
)

// An exchange is a recorded request on its way to being a step.
type exchange struct {
	*cases.Exchange
	// step has the request as it was sent, credentials included.
	step cases.Step
	// data is the reply as a capture sees it, and text its body if that is text.
	data *codec.Value
	text string

	// group leads to the exchange that stands for the case.
	group *exchange
	// slots are the values of the request, in the order of rewrite.
	slots []slot
	sent  map[string]bool
	// follows is the link that the whole target came from, or nil.
	follows *offer
	cookies []cookie
	// offered is what the reply handed out.
	offered []*offer
	// afterWrite is set if the reply may show what an earlier request wrote.
	afterWrite bool
	// offsets has the distance from the request of each time in the reply that moves with the clock.
	offsets []time.Duration
	doubts  []string
	caseID  string
}

func (x *exchange) path() string {
	path, _, _ := strings.Cut(x.Target, "?")
	return path
}

// rpcName returns the words of a method such as /notes.v1.Notes/GetNote, and its service's.
func (x *exchange) rpcName() (service, method []string) {
	before, last := path.Split(x.path())
	if x.Method != http.MethodPost || last == "" || !unicode.IsUpper(rune(last[0])) || x.step.RPC == nil && !strings.Contains(before, ".") {
		return nil, nil
	}
	return secret.Words(before), secret.Words(last)
}

// reads also goes by the name of an RPC method. That is a guess, so it decides only
// how a case is written.
func (x *exchange) reads() bool {
	_, method := x.rpcName()
	return observe.IsRead(x.Method) || method != nil && slices.Contains([]string{"get", "list", "read", "search", "check", "describe", "watch"}, method[0])
}

func (x *exchange) succeeded() bool {
	if x.step.RPC != nil {
		return x.ending() == "ok"
	}
	return x.Status > 0 && x.Status < 400
}

func (x *exchange) wrote() bool { return !x.reads() && x.succeeded() }

func (x *exchange) ending() string {
	if x.step.Recorded == nil {
		return ""
	}
	return x.step.Recorded.Status
}

// noun returns what the request is about: "comment" for /posts/1/comments/2.
func (x *exchange) noun() string {
	if service, method := x.rpcName(); len(method) > 1 {
		return singular(method[len(method)-1])
	} else if service = slices.DeleteFunc(service, func(word string) bool { return word == "service" }); len(service) > 0 {
		return singular(service[len(service)-1])
	}
	return lastNoun(x.path())
}

// IsAsset reports whether a request fetched a script, a style, an image or a font
// as a browser does, and not as the client of an API does.
func IsAsset(p *observe.Proxied) bool {
	if p.Method != http.MethodGet && p.Method != http.MethodHead {
		return false
	}
	file, _, _ := strings.Cut(p.Target, "?")
	return slices.Contains([]string{"script", "style", "image", "font", "manifest"}, p.Header.Get("Sec-Fetch-Dest")) ||
		slices.Contains([]string{
			".js", ".mjs", ".css", ".map", ".wasm", ".webmanifest", ".ico", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".avif",
			".woff", ".woff2", ".ttf", ".otf", ".eot",
		}, strings.ToLower(path.Ext(file))) && (p.Status >= 300 || !strings.HasSuffix(rpcwire.MediaType(p.ReplyHeader.Get("Content-Type")), "json") || strings.HasSuffix(file, ".map"))
}

// decode reads a body as a run does. What cannot be read has no text and no data.
func decode(header http.Header, body []byte, options observe.BodyOptions) (text string, data *codec.Value) {
	var store observe.Store
	defer store.Close()
	options.Limits.OutputBytes = codec.MaxDecoded
	content, err := observe.DecodeBody(&store, observe.Fields(header), observe.NewBlob(body), options)
	if err != nil {
		return "", nil
	}
	if plain, err := content.Bytes.Bytes(); err == nil && utf8.Valid(plain) {
		text = string(plain)
	}
	return text, content.Data
}

func (x *exchange) decodeReply() {
	if x.text, x.data = decode(x.ReplyHeader, x.Reply, observe.BodyOptions{Reply: true}); x.data == nil && strings.HasPrefix(x.text, "{") {
		// A capture reads JSON whatever its content type.
		x.data, _ = codec.ParseJSONText(x.text, 0)
	}
}

// decodeRequest sets the step, or says why there can be none.
func (s *session) decodeRequest(x *exchange) (omitted string) {
	if framing, isRPC := rpcFraming(&x.Proxied); isRPC {
		return s.decodeRPC(x, framing)
	}
	request, flaws := x.Request()
	for _, flaw := range flaws {
		s.counts.Add(flaw, 1)
	}
	// Each side has an address of its own, and a client that is no browser sends none.
	request.Headers = slices.DeleteFunc(request.Headers, func(f cases.Field) bool { return strings.EqualFold(f.Name, "origin") && f.Value == x.Origin })
	if x.step.Request = request; x.Status >= 200 && x.Status < 600 {
		x.step.Recorded = &cases.Recorded{Status: strconv.Itoa(x.Status)}
	}
	return ""
}
