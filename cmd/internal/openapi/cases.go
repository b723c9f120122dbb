package openapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Cases returns a valid case for each operation, and one for each bound that its inputs
// can break. An operation on something that another one creates gets that step first.
func (d *Description) Cases() (list []*cases.Case) {
	taken := map[string]int{}
	add := func(name, tag string, o *Operation, steps []cases.Step) {
		c := cases.NewCase(strings.ToLower(o.Method), o.Path)
		if name != "" {
			c.ID += "/" + cases.NewCase(name).ID
		}
		if taken[c.ID]++; taken[c.ID] > 1 {
			c.ID += fmt.Sprint("-", taken[c.ID])
		}
		c.Steps, c.Tags = slices.Clone(steps), []string{tag}
		for i := range c.Steps {
			c.Steps[i].ID = fmt.Sprint(i + 1)
		}
		if tags := o.node.get("tags").items(); len(tags) > 0 {
			c.Surface = strings.Join(strings.Fields(placeholder.Literal(tags[0].text())), "-")
		}
		list = append(list, c)
	}
	for _, o := range d.Operations {
		before, valid := o.chained()
		steps := append(slices.Clip(before), cases.Step{Request: valid.request()})
		// A write shows its effect only in a later read.
		if read := d.operation(http.MethodGet, o.Path); before != nil && read != nil && read != o {
			_, again := read.chained()
			steps = append(steps, cases.Step{Request: again.request()})
			if o.Method == http.MethodDelete {
				steps[len(steps)-1].Expect = &cases.Expect{Refuses: new(true)}
			}
		} else if item := o.readOfCreated(); item != nil {
			before, read := item.chained()
			steps = append(before, cases.Step{Request: read.request()})
		}
		add("", "valid", o, steps)
		for _, bad := range valid.invalid() {
			add(bad.name, "invalid", o, append(slices.Clip(before), cases.Step{Request: bad.request(), Expect: &cases.Expect{Refuses: new(true)}}))
		}
	}
	return list
}

func (d *Description) operation(method, path string) *Operation {
	for _, o := range d.Operations {
		if o.Method == method && strings.TrimSuffix(o.Path, "/") == strings.TrimSuffix(path, "/") {
			return o
		}
	}
	return nil
}

// readOfCreated returns the operation that reads what o creates, or nil.
func (o *Operation) readOfCreated() *Operation {
	for _, read := range o.description.Operations {
		rest, below := strings.CutPrefix(read.Path, strings.TrimSuffix(o.Path, "/")+"/{")
		if name, isLast := strings.CutSuffix(strings.TrimSuffix(rest, "/"), "}"); below && isLast && !strings.Contains(name, "/") &&
			read.Method == http.MethodGet && o.Method == http.MethodPost && o.idCapture(name) != nil {
			return read
		}
	}
	return nil
}

// chained returns the steps that create what the operation's path names, and its call with their ids.
func (o *Operation) chained() (steps []cases.Step, c call) {
	// The parameters of two paths may have other names, so they are matched by position.
	var captured []string
	fill := func(c call) call {
		for i, name := range pathNames(c.operation.Path) {
			if i < len(captured) {
				c.input("path", name).captured = captured[i]
			}
		}
		return c
	}
	for _, name := range pathNames(o.Path) {
		collection, _, _ := strings.Cut(o.Path, "/{"+name+"}")
		capture := o.description.creator(collection).idCapture(name)
		if captured = append(captured, ""); capture == nil {
			continue
		}
		capture.Name = "id"
		if len(steps) > 0 {
			capture.Name += fmt.Sprint("_", len(steps)+1)
		}
		steps = append(steps, cases.Step{Request: fill(o.description.creator(collection).call()).request(), Capture: []cases.Capture{*capture}})
		captured[len(captured)-1] = capture.Name
	}
	return steps, fill(o.call())
}

// creator returns the POST to a collection, or nil.
func (d *Description) creator(collection string) *Operation {
	shape := func(path string) string {
		return strings.TrimSuffix(templateName().ReplaceAllString(path, "{}"), "/")
	}
	for _, o := range d.Operations {
		if o.Method == http.MethodPost && shape(o.Path) == shape(collection) {
			return o
		}
	}
	return nil
}

// idCapture says where the reply of a create has the value of a path parameter, or is nil.
func (o *Operation) idCapture(parameter string) *cases.Capture {
	if o == nil {
		return nil
	}
	for status, reply := range o.node.get("responses").members() {
		if !strings.HasPrefix(status, "2") {
			continue
		}
		_, media := content(reply)
		body := schemaOf(media.get("schema"), reply.get("schema"))
		if capture := idIn(body, "$", parameter); capture != nil {
			return capture
		}
		for _, p := range body.properties() {
			if capture := idIn(p.schema, codec.ChildPath("$", p.name), parameter); capture != nil {
				return capture
			}
		}
		for name := range reply.get("headers").members() {
			if strings.EqualFold(name, "location") {
				return &cases.Capture{Header: "Location", Regex: `([^/?]+)/?(?:\?|$)`}
			}
		}
		// Nearly every API that does not describe its reply returns the thing with its id.
		if len(body.properties()) == 0 && status != "204" && strings.HasSuffix(strings.ToLower(parameter), "id") {
			return &cases.Capture{JSON: "$.id"}
		}
	}
	return nil
}

func idIn(object schema, path, parameter string) *cases.Capture {
	plain := func(name string) string { return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(name)) }
	properties := object.properties()
	at := slices.IndexFunc(properties, func(p property) bool { return plain(p.name) == plain(parameter) })
	if at < 0 {
		at = slices.IndexFunc(properties, func(p property) bool {
			return plain(p.name) != "" && strings.HasSuffix(plain(parameter), plain(p.name))
		})
	}
	if at < 0 {
		return nil
	}
	id := properties[at]
	capture := &cases.Capture{JSON: codec.ChildPath(path, id.name)}
	// A counter is the same on two fresh servers, and stays compared. So does a name that the client chose.
	if id.schema.kind() == "string" && (strings.HasSuffix(plain(id.name), "id") || id.schema.text("format") == "uuid") {
		capture.Volatile, capture.At = true, []string{capture.JSON}
		if id.schema.text("format") == "uuid" {
			capture.At = nil
		}
	}
	return capture
}

// Steps returns a valid request, after those that create what its path names.
func (o *Operation) Steps() []cases.Step {
	// These end in the create, with a capture that masks a random id.
	if read := o.readOfCreated(); read != nil {
		steps, _ := read.chained()
		return steps
	}
	steps, c := o.chained()
	return append(steps, cases.Step{Request: c.request()})
}
