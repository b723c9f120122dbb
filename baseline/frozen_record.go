package baseline

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/observe"
)

// recordVersion is the format version of frozen references and stored runs. A reader
// refuses a field that it does not know, so a release that adds one needs a new version.
// Version 2 added shared files, dependencies, calls, prepared files, and the fields step, during,
// streamed, packing, drawn, checked, metrics, mtime and hardlink.
const recordVersion = 2

// record is one observation. It has types of its own, so that a change to an
// observation cannot change the format by accident.
type record struct {
	Inputs  string          `json:"inputs,omitempty"`
	Steps   []storedStep    `json:"steps"`
	Files   []storedFile    `json:"files,omitempty"`
	Traffic []storedRequest `json:"traffic,omitempty"`
	State   []storedState   `json:"state,omitempty"`
	Calls   []storedCall    `json:"calls,omitempty"`
	Facts   storedFacts     `json:"facts"`
}

type storedStep struct {
	ID        text            `json:"id"`
	Ending    string          `json:"ending,omitempty"`
	Exit      int             `json:"exit"`
	Detail    text            `json:"detail,omitempty"`
	Succeeded bool            `json:"succeeded"`
	Stdout    storedContent   `json:"stdout,omitzero"`
	Stderr    storedContent   `json:"stderr,omitzero"`
	Response  *storedResponse `json:"response,omitempty"`
	Elapsed   time.Duration   `json:"elapsed_ns"`
	Requests  *[2]int         `json:"requests,omitempty"`
	Streamed  bool            `json:"streamed,omitempty"`
}

// endings is indexed by observe.Ending.
var endings = []string{"", "signal", "timeout", "limit", "broken"}

// storedField is a name and a value: "name: value" where that is lossless, and
// otherwise a pair.
type storedField [2]text

func (f storedField) MarshalJSON() ([]byte, error) {
	if line := string(f[0] + ": " + f[1]); utf8.ValidString(line) && !strings.Contains(string(f[0]), ": ") {
		return marshal(line, "", "")
	}
	return marshal([2]text(f), "", "")
}

func (f *storedField) UnmarshalJSON(data []byte) error {
	var line string
	if json.Unmarshal(data, &line) != nil {
		return json.Unmarshal(data, (*[2]text)(f))
	}
	name, value, _ := strings.Cut(line, ": ")
	*f = storedField{text(name), text(value)}
	return nil
}

type storedResponse struct {
	Status        int           `json:"status,omitempty"`
	Code          text          `json:"code,omitempty"`
	Message       text          `json:"message,omitempty"`
	Header        []storedField `json:"headers,omitempty"`
	Body          storedContent `json:"body,omitzero"`
	Trailer       []storedField `json:"trailers,omitempty"`
	Notifications storedContent `json:"notifications,omitzero"`
}

// storedFile is a file, or with Shared the name of a blob that lists several.
type storedFile struct {
	Shared   string           `json:"shared,omitempty"`
	Path     text             `json:"path,omitempty"`
	Type     observe.FileType `json:"type,omitempty"`
	Mode     string           `json:"mode,omitempty"`
	Target   text             `json:"target,omitempty"`
	Content  storedContent    `json:"content,omitzero"`
	Mtime    string           `json:"mtime,omitempty"`
	HardLink text             `json:"hardlink,omitempty"`
}

type storedCall struct {
	Program    text          `json:"program"`
	Details    storedContent `json:"details"`
	Stdin      storedContent `json:"stdin,omitzero"`
	Step       text          `json:"step,omitempty"`
	During     text          `json:"during,omitempty"`
	Unanswered bool          `json:"unanswered,omitempty"`
	Nearest    text          `json:"nearest,omitempty"`
}

type storedPrepared struct {
	Files  []storedFile  `json:"files,omitempty"`
	Places []storedField `json:"places,omitempty"`
}

type storedRequest struct {
	Method     text          `json:"method"`
	Origin     text          `json:"origin,omitempty"`
	Path       text          `json:"path"`
	Query      []storedField `json:"query,omitempty"`
	Header     []storedField `json:"headers,omitempty"`
	Body       storedContent `json:"body,omitzero"`
	Trailer    []storedField `json:"trailers,omitempty"`
	Fault      text          `json:"fault,omitempty"`
	Step       text          `json:"step,omitempty"`
	Status     int           `json:"status,omitempty"`
	Unanswered bool          `json:"unanswered,omitempty"`
	Nearest    text          `json:"nearest,omitempty"`
	At         time.Duration `json:"at_ns,omitempty"`
	During     text          `json:"during,omitempty"`
}

type storedState struct {
	Name    text          `json:"name"`
	Content storedContent `json:"content,omitzero"`
}

type storedFacts struct {
	Start     time.Time          `json:"start"`
	End       time.Time          `json:"end"`
	PIDs      []int              `json:"pids,omitempty"`
	PIDSpan   [2]int             `json:"pid_span,omitzero"`
	Captures  []storedCapture    `json:"captures,omitempty"`
	Places    []storedField      `json:"places,omitempty"`
	Packing   []storedField      `json:"packing,omitempty"`
	Drawn     []storedField      `json:"drawn,omitempty"`
	BasePath  string             `json:"base_path,omitempty"`
	Recording []storedExchange   `json:"upstream,omitempty"`
	Metrics   map[string]float64 `json:"metrics,omitempty"`
	// Checked is in each record that has a reply, since a reference keeps older records beside new ones.
	Checked bool `json:"checked,omitempty"`
}

type storedCapture struct {
	Name     string   `json:"name"`
	Tree     text     `json:"tree,omitempty"`
	Secret   bool     `json:"secret,omitempty"`
	Volatile bool     `json:"volatile,omitempty"`
	At       []string `json:"at,omitempty"`
}

type storedExchange struct {
	Request storedRequest `json:"request"`
	Status  int           `json:"status"`
	Header  []storedField `json:"headers,omitempty"`
	Body    storedBlob    `json:"body,omitzero"`
	Trailer []storedField `json:"trailers,omitempty"`
	Cut     bool          `json:"cut,omitempty"`
}

func convert[A, B any](list []A, change func(A) B) []B {
	var changed []B
	for _, item := range list {
		changed = append(changed, change(item))
	}
	return changed
}

func packFields(fields []observe.Field) []storedField {
	return convert(fields, func(f observe.Field) storedField { return storedField{text(f.Name), text(f.Value)} })
}

func unpackFields(fields []storedField) []observe.Field {
	return convert(fields, func(f storedField) observe.Field { return observe.Field{Name: string(f[0]), Value: string(f[1])} })
}

func packPlaces(places []observe.Place) []storedField {
	return convert(places, func(p observe.Place) storedField { return storedField{text(p.Label), text(p.Text)} })
}

func unpackPlaces(places []storedField) []observe.Place {
	return convert(places, func(f storedField) observe.Place { return observe.Place{Label: string(f[0]), Text: string(f[1])} })
}

func (p *packer) files(files []observe.File) []storedFile {
	return p.shareFiles(convert(files, func(f observe.File) storedFile {
		return storedFile{"", text(f.Path), f.Type, fmt.Sprintf("%04o", f.Mode), text(f.Target), p.content(f.Content), f.Modified, text(f.HardLink)}
	}))
}

func (u *unpacker) files(files []storedFile) []observe.File {
	return convert(u.sharedFiles(files), func(f storedFile) observe.File {
		mode, err := strconv.ParseUint(f.Mode, 8, 32)
		u.fail(err)
		return observe.File{
			Path: string(f.Path), Type: f.Type, Mode: uint32(mode), Target: string(f.Target), Content: u.content(f.Content),
			Modified: f.Mtime, HardLink: string(f.HardLink),
		}
	})
}

// record leaves out a server's log: nothing compares it, and it may hold
// credentials that no mask knows.
func (p *packer) record(inputs string, o *observe.Observation) record {
	return record{
		Inputs: inputs,
		Steps:  convert(o.Steps, p.step),
		Files:  p.files(o.Files),
		Calls: convert(o.Calls, func(c observe.Call) storedCall {
			return storedCall{text(c.Program), p.content(c.Details), p.content(c.Stdin), text(c.Step), text(c.During), c.Unanswered, text(c.Nearest)}
		}),
		Traffic: convert(o.Traffic, p.request),
		State:   convert(o.State, func(s observe.State) storedState { return storedState{text(s.Name), p.content(s.Content)} }),
		Facts: storedFacts{
			Start: o.Facts.Start, End: o.Facts.End, PIDs: o.Facts.PIDs, PIDSpan: o.Facts.PIDSpan, Metrics: o.Facts.Metrics,
			Checked: !o.Facts.Unchecked && slices.ContainsFunc(o.Steps, func(s observe.Step) bool { return s.Response != nil }),
			Captures: convert(o.Facts.Captures, func(c observe.Capture) storedCapture {
				stored := storedCapture{Name: c.Name, Secret: c.Secret, Volatile: c.Volatile, At: c.At}
				if c.Value != nil {
					stored.Tree = text(appendTree(nil, "", c.Value))
				}
				return stored
			}),
			Places:   packPlaces(o.Facts.Places),
			Packing:  packFields(o.Facts.Packing),
			Drawn:    packFields(o.Facts.Drawn),
			BasePath: o.Facts.BasePath,
			Recording: convert(o.Facts.Recording, func(x observe.Exchange) storedExchange {
				return storedExchange{p.request(x.Request), x.Status, packFields(x.Header), p.blob(x.Body), packFields(x.Trailer), x.Cut}
			}),
		},
	}
}

func (u *unpacker) observation(r record) *observe.Observation {
	if len(r.Steps) == 0 {
		u.fail(errors.New("it has no steps"))
	}
	return &observe.Observation{
		Steps: convert(r.Steps, u.step),
		Files: u.files(r.Files),
		Calls: convert(r.Calls, func(c storedCall) observe.Call {
			return observe.Call{
				Program: string(c.Program), Details: u.content(c.Details), Stdin: u.content(c.Stdin),
				Step: string(c.Step), During: string(c.During), Unanswered: c.Unanswered, Nearest: string(c.Nearest),
			}
		}),
		Traffic: convert(r.Traffic, u.request),
		State: convert(r.State, func(s storedState) observe.State {
			return observe.State{Name: string(s.Name), Content: u.content(s.Content)}
		}),
		Facts: observe.Facts{
			Start: r.Facts.Start, End: r.Facts.End, PIDs: r.Facts.PIDs, PIDSpan: r.Facts.PIDSpan, Metrics: r.Facts.Metrics, Masked: true,
			Unchecked: !r.Facts.Checked && slices.ContainsFunc(r.Steps, func(s storedStep) bool { return s.Response != nil }),
			Captures: convert(r.Facts.Captures, func(c storedCapture) observe.Capture {
				capture := observe.Capture{Name: c.Name, Secret: c.Secret, Volatile: c.Volatile, At: c.At}
				if c.Tree != "" {
					capture.Value = u.tree(c.Tree)
				}
				return capture
			}),
			Places:   unpackPlaces(r.Facts.Places),
			Packing:  unpackFields(r.Facts.Packing),
			Drawn:    unpackFields(r.Facts.Drawn),
			BasePath: r.Facts.BasePath,
			Recording: convert(r.Facts.Recording, func(x storedExchange) observe.Exchange {
				return observe.Exchange{
					Request: u.request(x.Request), Status: x.Status, Header: unpackFields(x.Header),
					Body: u.blob(x.Body), Trailer: unpackFields(x.Trailer), Cut: x.Cut,
				}
			}),
		},
	}
}

func (p *packer) step(s observe.Step) storedStep {
	stored := storedStep{
		ID: text(s.ID), Ending: endings[s.Exit.Ending], Exit: s.Exit.Code, Detail: text(s.Exit.Detail), Succeeded: s.Succeeded,
		Stdout: p.content(s.Stdout), Stderr: p.content(s.Stderr), Elapsed: s.Elapsed, Requests: s.Requests, Streamed: s.Streamed,
	}
	if r := s.Response; r != nil {
		stored.Response = &storedResponse{r.Status, text(r.Code), text(r.Message), packFields(r.Header), p.content(r.Body), packFields(r.Trailer), p.content(r.Notifications)}
	}
	return stored
}

func (u *unpacker) step(s storedStep) observe.Step {
	ending := slices.Index(endings, s.Ending)
	if ending < 0 {
		u.fail(fmt.Errorf("the ending %q is not one of %s", s.Ending, strings.Join(endings[1:], ", ")))
	}
	step := observe.Step{
		ID: string(s.ID), Exit: observe.Exit{Ending: observe.Ending(ending), Code: s.Exit, Detail: string(s.Detail)}, Succeeded: s.Succeeded,
		Stdout: u.content(s.Stdout), Stderr: u.content(s.Stderr), Elapsed: s.Elapsed, Requests: s.Requests, Streamed: s.Streamed,
	}
	if r := s.Response; r != nil {
		step.Response = &observe.Response{
			Status: r.Status, Code: string(r.Code), Message: string(r.Message), Header: unpackFields(r.Header),
			Body: u.content(r.Body), Trailer: unpackFields(r.Trailer), Notifications: u.content(r.Notifications),
		}
	}
	return step
}

func (p *packer) request(r observe.Request) storedRequest {
	return storedRequest{
		Method: text(r.Method), Origin: text(r.Origin), Path: text(r.Path), Query: packFields(r.Query), Header: packFields(r.Header),
		Body: p.content(r.Body), Trailer: packFields(r.Trailer), Fault: text(r.Fault), Step: text(r.Step),
		Status: r.Status, Unanswered: r.Unanswered, Nearest: text(r.Nearest), At: r.At, During: text(r.During),
	}
}

func (u *unpacker) request(r storedRequest) observe.Request {
	return observe.Request{
		Method: string(r.Method), Origin: string(r.Origin), Path: string(r.Path), Query: unpackFields(r.Query), Header: unpackFields(r.Header),
		Body: u.content(r.Body), Trailer: unpackFields(r.Trailer), Fault: string(r.Fault), Step: string(r.Step),
		Status: r.Status, Unanswered: r.Unanswered, Nearest: string(r.Nearest), At: r.At, During: string(r.During),
	}
}
