package cases

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
)

// harReplyBytes bounds a reply that is read from a file. A reply is only searched for values.
const harReplyBytes = 1 << 20

type harEntry struct {
	StartedDateTime string
	Request         struct {
		Method, URL      string
		Headers, Cookies []harField
		PostData         *harContent
	}
	Response struct {
		Status           int
		Headers, Cookies []harField
		Content          harContent
	}

	number  int
	started time.Time
	url     *url.URL
	// fault says why the entry could not be read.
	fault string
}

// UnmarshalJSON keeps the fault of one entry from ending the whole file.
func (e *harEntry) UnmarshalJSON(data []byte) error {
	type fields harEntry
	if err := json.Unmarshal(data, (*fields)(e)); err != nil {
		e.fault = "it has a type that HAR does not allow"
		if fault, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && fault.Field != "" {
			e.fault = strings.ToLower(fault.Field) + " has a type that HAR does not allow"
		}
	}
	return nil
}

type harField struct {
	Name, Value           harText
	FileName, ContentType string
}

type harContent struct {
	MimeType, Text, Encoding string
	Params                   []harField
	// File is where Playwright put the content, beside the HAR file.
	File string `json:"_file"`

	// exact is set if Text has the bytes of that file.
	exact bool
}

// load reads the file that c names into Text, if it is there and has at most limit bytes.
func (c *harContent) load(beside fs.FS, limit int64) {
	if c == nil || c.File == "" || c.Text != "" {
		return
	}
	// A link could lead to any file of this machine.
	if info, err := fs.Lstat(beside, c.File); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return
	}
	if data, err := fs.ReadFile(beside, c.File); err == nil {
		c.Text, c.Encoding, c.File, c.exact = string(data), "", "", true
	}
}

// harText is a string, for which some writers put a number.
type harText string

func (t *harText) UnmarshalJSON(data []byte) error {
	if codec.IsNumber(string(data)) || string(data) == "true" || string(data) == "false" {
		*t = harText(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(t))
}

func (c *harContent) bytes() string {
	if data, err := base64.StdEncoding.DecodeString(c.Text); err == nil && c.Encoding == "base64" {
		return string(data)
	}
	return c.Text
}

// readHAR returns the entries of a file in order of time, with the bodies that lie beside it.
func readHAR(file *source.File, beside fs.FS) []harEntry {
	var har struct{ Log struct{ Entries []harEntry } }
	err := json.Unmarshal([]byte(file.Text), &har)
	if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
		fail(file.ErrorAt(int(fault.Offset)-1, "the HAR file is not valid JSON").Hint("export it again; was it cut short?"))
	} else if err != nil || har.Log.Entries == nil {
		fail(file.Errorf(0, 0, `this is not a HAR file, which has "log" with "entries"`).Hint(`in a browser's network panel, choose "Save all as HAR"`))
	}
	all := har.Log.Entries
	for i := range all {
		e := &all[i]
		e.number = i + 1
		e.url, _ = url.Parse(cutTarget(e.Request.URL).origin)
		if e.started, err = time.Parse(time.RFC3339, e.StartedDateTime); err != nil && i > 0 {
			e.started = all[i-1].started
		}
		e.Request.PostData.load(beside, harBodyBytes)
		e.Response.Content.load(beside, harReplyBytes)
	}
	slices.SortStableFunc(all, func(a, b harEntry) int { return a.started.Compare(b.started) })
	return all
}

// fromZippedHAR is fromHAR for the archive in which Playwright puts a HAR file and its bodies.
func (im *importer) fromZippedHAR(path string, data []byte) func() {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		fail(&Error{File: path, Message: "cannot read the archive: " + err.Error(), Remedy: "export it again; was it cut short?"})
	}
	at := slices.IndexFunc(archive.File, func(f *zip.File) bool { return strings.HasSuffix(f.Name, ".har") && !strings.Contains(f.Name, "/") })
	if at < 0 || archive.File[at].UncompressedSize64 > importBytes {
		fail(&Error{File: path, Message: "the archive holds no HAR file of up to 1 GiB", Remedy: "unpack it, and name the file to import"})
	}
	if data, err = fs.ReadFile(archive, archive.File[at].Name); err != nil {
		fail(&Error{File: path, Message: "cannot read the archive: " + err.Error(), Remedy: "export it again"})
	}
	im.file = must(source.Decode(path, data))
	return im.fromHAR(archive)
}
