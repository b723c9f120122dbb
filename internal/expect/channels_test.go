package expect

import (
	"reflect"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

// Transcribe and outputFingerprint list the channels by hand, because their output is
// a stored format. A new channel fails here until both read it and the fixture has it.
func TestJudgesSeeEveryChannel(t *testing.T) {
	full := &observe.Observation{
		Steps: []observe.Step{
			{ID: "1", Exit: observe.Exit{Code: 3}, Stdout: observe.Text("out"), Stderr: observe.Text("err")},
			{ID: "2", Response: &observe.Response{Status: 200, Body: observe.Text("reply")}},
		},
		Files:   []observe.File{{Path: "a.txt", Type: observe.Regular, Content: observe.Text("file")}},
		Traffic: []observe.Request{{Method: "POST", Path: "/notes", Body: observe.Text("request")}},
		Calls:   []observe.Call{{Program: "git", Stdin: observe.Text("input")}},
		State:   []observe.State{{Name: "rows", Content: observe.Text("state")}},
	}
	read := func(o *observe.Observation) (Transcript, string) {
		transcript, err := Transcribe(o, 0)
		if err != nil {
			t.Fatal(err)
		}
		fingerprint, err := outputFingerprint(o, "rubric", "")
		if err != nil {
			t.Fatal(err)
		}
		return transcript, fingerprint
	}
	fullTranscript, fullFingerprint := read(full)
	for _, channel := range observe.Channels {
		cleared := observe.Clone(full)
		observe.Clear(cleared, channel)
		transcript, fingerprint := read(cleared)
		if reflect.DeepEqual(transcript, fullTranscript) {
			t.Errorf("Transcribe or this fixture leaves out the channel %s", channel)
		}
		if fingerprint == fullFingerprint {
			t.Errorf("outputFingerprint or this fixture leaves out the channel %s", channel)
		}
	}
}
