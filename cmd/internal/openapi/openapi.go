// Package openapi reads an OpenAPI 2, 3.0 or 3.1 description, lists its
// operations, and makes requests and cases for them. It opens no connection: a
// reference to another host is reported, and is never fetched.
package openapi

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
)

// Description is a loaded description.
type Description struct {
	// BasePath stands before the path of each request. It is "" or like "/v1".
	BasePath   string
	Operations []*Operation

	document *document
}

// Operation is one method of one path.
type Operation struct {
	// Method is in upper case. Path is as described, such as "/notes/{id}".
	Method, Path string

	description *Description
	// item is the path item that holds node.
	item, node node
	pattern    *regexp.Regexp
}

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"}

// Load reads the description at path, and the local files that it refers to.
func Load(path string) (*Description, error) {
	doc, err := open(path)
	if err != nil {
		return nil, err
	}
	d := &Description{BasePath: basePath(doc.root), document: doc}
	for route, item := range doc.root.get("paths").members() {
		if !strings.HasPrefix(route, "/") {
			continue
		}
		for method, operation := range item.members() {
			if slices.Contains(methods, method) {
				d.Operations = append(d.Operations, &Operation{Method: strings.ToUpper(method), Path: route, description: d, item: item, node: operation})
			}
		}
	}
	// Up to here, a reference that was not followed would leave out operations.
	if len(doc.unresolved) > 0 {
		return nil, doc.unresolved[0]
	}
	if len(d.Operations) == 0 {
		return nil, doc.root.errorf("the description has no operations", `list them under "paths"`)
	}
	for _, o := range d.Operations {
		o.pattern = pathPattern(o.Path)
	}
	return d, nil
}

// RelativeTo leaves the base path out of requests, if a side's URL already ends with it.
func (d *Description) RelativeTo(address string) {
	if u, err := url.Parse(address); err == nil && u.Host != "" && strings.HasSuffix(strings.TrimSuffix(u.Path, "/"), d.BasePath) {
		d.BasePath = ""
	}
}

// IsDescription reports whether a file says that it is one.
func IsDescription(path string) bool {
	text, _ := cases.ReadText(path)
	// A HAR file may hold a description, but within a string, where its quotes are escaped.
	return (strings.Contains(text, "openapi") || strings.Contains(text, "swagger")) &&
		regexp.MustCompile(`(?m)(^["']?|[{,]\s*")(openapi|swagger)["']?\s*:\s*["']?\d`).MatchString(text)
}

// Files returns the absolute paths of the files that were read.
func (d *Description) Files() []string { return d.document.files() }

// Unresolved returns an error for each reference that the requests made so far
// needed and that could not be followed. Such a schema allows any value.
func (d *Description) Unresolved() []error { return d.document.unresolved }

// templateName matches a parameter in a path or in a server's URL.
var templateName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{[^{}]+\}`) })

func basePath(root node) string {
	base := root.get("basePath").text()
	if servers := root.get("servers").items(); len(servers) > 0 {
		base = servers[0].get("url").text()
		for name, variable := range servers[0].get("variables").members() {
			base = strings.ReplaceAll(base, "{"+name+"}", variable.get("default").text())
		}
		if _, rest, absolute := strings.Cut(base, "//"); absolute {
			_, base, _ = strings.Cut(rest, "/")
		}
	}
	if base = strings.Trim(base, "./"); base == "" || strings.Contains(base, "{") {
		return ""
	}
	return "/" + base
}

func pathPattern(path string) *regexp.Regexp {
	fixed := templateName().Split(strings.TrimSuffix(routeOf(path), "/"), -1)
	for i, text := range fixed {
		fixed[i] = regexp.QuoteMeta(text)
	}
	return regexp.MustCompile("^" + strings.Join(fixed, "[^/]+") + "/?$")
}

// routeOf drops the query or fragment with which some descriptions tell apart
// the operations of one path.
func routeOf(path string) string {
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		return path[:i]
	}
	return path
}

// String returns the operation as "DELETE /notes/{id}".
func (o *Operation) String() string { return o.Method + " " + o.Path }

// Find returns the operation that a request reaches, or nil. The path may have
// the base path and a query. A fixed segment wins over a parameter.
func (d *Description) Find(method, path string) *Operation {
	path = routeOf(path)
	paths := []string{path}
	if rest, based := strings.CutPrefix(path, d.BasePath); based && d.BasePath != "" {
		paths = []string{rest, path}
	}
	for _, path := range paths {
		plain, err := url.PathUnescape(path)
		found := slices.DeleteFunc(slices.Clone(d.Operations), func(o *Operation) bool {
			return !strings.EqualFold(o.Method, method) || !o.pattern.MatchString(path) && (err != nil || !o.pattern.MatchString(plain))
		})
		if len(found) > 0 {
			return slices.MinFunc(found, bySpecificity)
		}
	}
	return nil
}

// bySpecificity puts first the path whose first parameter comes latest, and then
// the one with more fixed text.
func bySpecificity(a, b *Operation) int {
	fixedPrefix := func(o *Operation) int { return strings.IndexByte(o.Path+"{", '{') }
	fixedText := func(o *Operation) int { return len(templateName().ReplaceAllString(o.Path, "")) }
	return cmp.Or(fixedPrefix(b)-fixedPrefix(a), fixedText(b)-fixedText(a))
}
