package stub

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// A resource is a collection that clients can change. Items are replaced, never
// changed in place, so they may share parts with templates and requests.
type resource struct {
	idField  string
	seeds    []*Value
	template *Value

	mu sync.Mutex
	// collections has one entry for each value of the wildcards in the path.
	collections map[string]*collection
	// held is the total size of the request bodies that went into items.
	held int64
}

type collection struct {
	order []string
	items map[string]*Value
	// New ids continue the numbering of the last seed: 7, 8 or "b01", "b02".
	prefix      string
	last, width int
	numeric     bool
}

func newResource(source Route) (r *resource, err error) {
	r = &resource{idField: cmp.Or(source.IDField, "id"), collections: map[string]*collection{}}
	if r.template, err = parseJSON("template", cmp.Or(source.Template, "{}")); err != nil {
		return nil, err
	}
	if r.template.Kind != codec.Object {
		return nil, remedy.Add(fmt.Errorf("template is a %s", r.template.Kind), "give the fields of a new item")
	}
	seen := map[string]bool{}
	for i, text := range source.Items {
		item, err := parseJSON(fmt.Sprintf("item %d", i+1), text)
		if err != nil {
			return nil, err
		}
		id := item.Get(r.idField)
		if !isID(id) {
			return nil, remedy.Add(fmt.Errorf("item %d has no string or number in %q", i+1, r.idField), "add one, or name another field with id_field")
		} else if seen[id.Text] {
			return nil, fmt.Errorf("item %d repeats the id %s", i+1, id.JSON())
		}
		seen[id.Text] = true
		r.seeds = append(r.seeds, item)
	}
	return r, nil
}

func isID(v *Value) bool {
	return v != nil && (v.Kind == codec.String || v.Kind == codec.Number) && v.Text != ""
}

// matchResource matches the methods that the collection, or one member, supports. Other
// methods are left to later routes.
func matchResource(p *match.Request, rec *record) (member string, params []Field, ok bool) {
	path := strings.TrimSuffix(rec.path(), "/")
	methods := []string{http.MethodGet, http.MethodHead, http.MethodPost}
	if params, ok = p.TakesPath(path); !ok {
		slash := strings.LastIndexByte(path, '/')
		if slash < 0 || slash == len(path)-1 {
			return "", nil, false
		}
		params, ok = p.TakesPath(path[:slash])
		member = match.Unescape(path[slash+1:])
		methods = []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPatch, http.MethodDelete}
	}
	return member, params, ok && slices.Contains(methods, rec.method)
}

// serve makes the reply, with the headers and trailers of base.
func (r *resource) serve(c *call, member string, base *rendering) (*rendering, error) {
	// Decoding may be slow, so it comes before the lock.
	sent := c.message(0)
	size, _ := c.record.body.state()
	if size == 0 {
		sent = codec.NewObject()
	} else {
		size = c.request().Body.Bytes.Len()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	list, err := r.collection(c)
	if err != nil {
		return nil, err
	}
	status, content := http.StatusOK, list.items[member]
	switch method := c.record.method; {
	case member != "" && content == nil:
		status, content = refusal(http.StatusNotFound, "not found")
	case method == http.MethodDelete:
		delete(list.items, member)
		list.order = slices.DeleteFunc(list.order, func(id string) bool { return id == member })
		status, content = http.StatusNoContent, nil
	case method == http.MethodGet || method == http.MethodHead:
		if member == "" {
			content = list.all()
		}
	case sent == nil || sent.Kind != codec.Object:
		status, content = refusal(http.StatusBadRequest, "the body is not a JSON object")
	case r.held+size > c.session.options.Limits.OutputBytes:
		return nil, &observe.LimitError{Key: limitOutputBytes, Max: c.session.options.Limits.OutputBytes}
	case method == http.MethodPost:
		r.held += size
		if status, content, err = r.create(c, list, sent); err != nil {
			return nil, err
		}
	default:
		r.held += size
		id := content.Get(r.idField)
		if method == http.MethodPatch {
			sent = mergePatch(content, sent)
		}
		content = r.newItem(id, sent.Members)
		list.items[member] = content
	}

	reply := &rendering{status: status, header: http.Header{}, trailer: base.trailer}
	if content != nil {
		reply.body = content.AppendJSON(nil)
		reply.header.Set("Content-Type", "application/json")
	}
	reply.header = mergeFields(reply.header, base.header)
	if encoding := reply.header.Get("Content-Encoding"); encoding != "" && content != nil {
		reply.body, err = rpcwire.Compress(encoding, reply.body)
	}
	return reply, err
}

func refusal(status int, message string) (int, *Value) {
	return status, codec.NewObject().Add("message", codec.NewString(message))
}

func (r *resource) collection(c *call) (*collection, error) {
	key := fmt.Sprintf("%q", c.params)
	if list := r.collections[key]; list != nil {
		return list, nil
	}
	list := &collection{items: map[string]*Value{}}
	for _, seed := range r.seeds {
		item, err := placeholder.JSON(seed, c.lookup)
		if err != nil {
			return nil, err
		}
		id := item.Get(r.idField)
		list.add(id.Plain(), item)
		list.continueFrom(id)
	}
	r.collections[key] = list
	return list, nil
}

func (r *resource) create(c *call, list *collection, sent *Value) (status int, content *Value, err error) {
	id := sent.Get(r.idField)
	chosen := isID(id)
	if !chosen {
		id = list.nextID()
	}
	base, err := placeholder.JSON(r.template, func(name string) (*Value, bool) {
		if name == "id" {
			return id, true
		}
		return c.lookup(name)
	})
	if err != nil {
		return 0, nil, err
	}
	if shaped := base.Get(r.idField); !chosen && isID(shaped) {
		id = shaped
	}
	if list.items[id.Text] != nil {
		status, content = refusal(http.StatusConflict, "the id is taken")
		return status, content, nil
	}
	content = r.newItem(id, slices.Concat(base.Members, sent.Members))
	list.add(id.Text, content)
	return http.StatusCreated, content, nil
}

// newItem puts the id first, and lets no member change it.
func (r *resource) newItem(id *Value, members []codec.Member) *Value {
	idMember := codec.Member{Key: r.idField, Value: id}
	return with(with(codec.NewObject(idMember), members...), idMember)
}

func (l *collection) continueFrom(id *Value) {
	prefix := strings.TrimRight(id.Text, "0123456789")
	digits := id.Text[len(prefix):]
	if n, err := strconv.Atoi(digits); err == nil && n < 1<<53 && (id.Kind == codec.String || prefix == "") {
		l.prefix, l.last, l.width, l.numeric = prefix, max(l.last, n), len(digits), id.Kind == codec.Number
		if digits[0] != '0' {
			l.width = 0
		}
	}
}

func (l *collection) nextID() *Value {
	for {
		l.last++
		id := codec.NewString(fmt.Sprintf("%s%0*d", l.prefix, l.width, l.last))
		if l.numeric {
			id = codec.NewInt(int64(l.last))
		}
		if l.items[id.Text] == nil {
			return id
		}
	}
}

func (l *collection) add(id string, item *Value) {
	l.order, l.items[id] = append(l.order, id), item
}

func (l *collection) all() *Value {
	items := make([]*Value, len(l.order))
	for i, id := range l.order {
		items[i] = l.items[id]
	}
	return codec.NewArray(items...)
}

// with returns a copy of an object in which members are set. One with a nil
// value is removed.
func with(object *Value, members ...codec.Member) *Value {
	out := codec.NewObject()
	places := map[string]int{}
	for _, member := range slices.Concat(object.Members, members) {
		if i, ok := places[member.Key]; ok {
			out.Members[i] = member
		} else {
			places[member.Key] = len(out.Members)
			out.Members = append(out.Members, member)
		}
	}
	out.Members = slices.DeleteFunc(out.Members, func(m codec.Member) bool { return m.Value == nil })
	return out
}

// mergePatch applies a JSON Merge Patch (RFC 7386).
func mergePatch(target, patch *Value) *Value {
	if patch.Kind != codec.Object {
		return patch
	}
	if target == nil || target.Kind != codec.Object {
		target = codec.NewObject()
	}
	changes := make([]codec.Member, len(patch.Members))
	for i, member := range patch.Members {
		if changes[i].Key = member.Key; member.Value.Kind != codec.Null {
			changes[i].Value = mergePatch(target.Get(member.Key), member.Value)
		}
	}
	return with(target, changes...)
}
