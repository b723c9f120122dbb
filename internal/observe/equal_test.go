package observe

import (
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
)

func TestEqualSeesComparedFieldsOnly(t *testing.T) {
	sample := func() *Observation {
		return &Observation{Steps: []Step{{Response: &Response{}}}, Files: []File{{}}, Traffic: []Request{{}}, State: []State{{}}}
	}
	x, fields := Text("x"), []Field{{"a", ""}}
	for name, change := range map[string]func(*Observation){
		"a missing step":   func(o *Observation) { o.Steps = nil },
		"exit":             func(o *Observation) { o.Steps[0].Exit.Ending = TimedOut },
		"stdout":           func(o *Observation) { o.Steps[0].Stdout = x },
		"data for bytes":   func(o *Observation) { o.Steps[0].Stdout.Data = &codec.Value{} },
		"stderr":           func(o *Observation) { o.Steps[0].Stderr = x },
		"no response":      func(o *Observation) { o.Steps[0].Response = nil },
		"status":           func(o *Observation) { o.Steps[0].Response.Status = 1 },
		"code":             func(o *Observation) { o.Steps[0].Response.Code = "x" },
		"message":          func(o *Observation) { o.Steps[0].Response.Message = "x" },
		"response header":  func(o *Observation) { o.Steps[0].Response.Header = fields },
		"response trailer": func(o *Observation) { o.Steps[0].Response.Trailer = fields },
		"response body":    func(o *Observation) { o.Steps[0].Response.Body = x },
		"notifications":    func(o *Observation) { o.Steps[0].Response.Notifications = x },
		"file path":        func(o *Observation) { o.Files[0].Path = "x" },
		"file type":        func(o *Observation) { o.Files[0].Type = Dir },
		"file mode":        func(o *Observation) { o.Files[0].Mode = 1 },
		"link target":      func(o *Observation) { o.Files[0].Target = "x" },
		"file content":     func(o *Observation) { o.Files[0].Content = x },
		"method":           func(o *Observation) { o.Traffic[0].Method = "x" },
		"origin":           func(o *Observation) { o.Traffic[0].Origin = "x" },
		"request path":     func(o *Observation) { o.Traffic[0].Path = "x" },
		"query":            func(o *Observation) { o.Traffic[0].Query = fields },
		"request header":   func(o *Observation) { o.Traffic[0].Header = fields },
		"request trailer":  func(o *Observation) { o.Traffic[0].Trailer = fields },
		"request body":     func(o *Observation) { o.Traffic[0].Body = x },
		"fault":            func(o *Observation) { o.Traffic[0].Fault = "x" },
		"state name":       func(o *Observation) { o.State[0].Name = "x" },
		"state content":    func(o *Observation) { o.State[0].Content = x },
	} {
		changed := sample()
		if change(changed); Equal(sample(), changed) || Equal(changed, sample()) {
			t.Errorf("%s is not compared", name)
		}
	}
	other := sample()
	other.Steps[0].Elapsed, other.Steps[0].Succeeded, other.Steps[0].Stdout.Format = 1, true, "json"
	other.Traffic[0] = Request{Status: 404, Unanswered: true, Nearest: "x", At: 1}
	other.Facts.Log = "x"
	if !Equal(sample(), other) {
		t.Error("something that is only for reports is compared")
	}
}
