package runner_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/runner"
)

const token = "tok-4f9a7c21"

// fill writes the token to every string that v leads to, and returns how many
// there are. It leaves out the fields that hold only lockstep's own words.
func fill(t *testing.T, v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(token)
		return 1
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return fill(t, v.Elem())
	case reflect.Slice:
		// Bytes are pictures of pixels, which hold no text.
		if v.Type() == reflect.TypeFor[[]byte]() {
			return 0
		}
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return fill(t, v.Index(0))
	case reflect.Array:
		for i := range v.Len() {
			n += fill(t, v.Index(i))
		}
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		n = fill(t, item)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key"), item)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" && !(redact.IsFixed(field.Name) && value.Kind() == reflect.String) {
				n += fill(t, value)
			}
		}
	case reflect.Bool, reflect.Int, reflect.Int64, reflect.Float64:
	default:
		t.Errorf("a report holds a %s, which this test cannot fill; check that redact.Fields masks it", v.Type())
	}
	return n
}

func marshal[T runner.Report | runner.Result](t *testing.T, value *T) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryStringOfAResultAndAReportIsMasked(t *testing.T) {
	t.Setenv("TOKEN", token)
	suite := load(t, "oracle: echo\ncandidate: printf\nsecrets: [TOKEN]\ncases: [{id: a}]")
	session, err := runner.Open(t.Context(), suite, runner.Options{Command: token, Args: []string{token}})
	if err != nil {
		t.Fatal(err)
	}
	var result runner.Result
	want := fill(t, reflect.ValueOf(&result).Elem())
	if text := marshal(t, session.Finish(t.Context(), []*runner.Result{&result})); strings.Contains(text, token) {
		t.Errorf("Finish left the secret in %s", text)
	}
	if got := strings.Count(marshal(t, &result), "secret:TOKEN"); got != want {
		t.Errorf("%d of the %d strings of a result are masked", got, want)
	}

	var report runner.Report
	want = fill(t, reflect.ValueOf(&report).Elem())
	redact.Fields(session.Masker(), &report)
	if got := strings.Count(marshal(t, &report), "secret:TOKEN"); got != want {
		t.Errorf("%d of the %d strings of a report are masked", got, want)
	}
}

func TestCallbacksAndErrorsShowNoSecret(t *testing.T) {
	t.Setenv("TOKEN", token)
	suite := load(t, "oracle: ./"+token+"\ncandidate: echo\nsecrets: [TOKEN]\ncases: [{id: a, tags: ["+token+"]}]")
	var seen []string
	run(t, suite, runner.Options{
		Progress: func(_, _ int, r *runner.Result) { seen = append(seen, marshal(t, r)) },
		Inspect: func(trial *runner.Trial, r *runner.Result, _, _ []*runner.Observation) {
			seen = append(seen, marshal(t, r))
			r.Notes = token
		},
	})
	suite.Before = "echo $TOKEN; exit 1"
	if _, err := runner.Open(t.Context(), suite, runner.Options{}); err != nil {
		seen = append(seen, err.Error())
	}
	if text := strings.Join(seen, "\n"); len(seen) != 3 || strings.Contains(text, token) {
		t.Errorf("want a result twice and an error, all masked:\n%s", text)
	}
	if suite.Cases[0].Tags[0] != token {
		t.Error("masking the result changed the case")
	}
}

// A result passes the mask more than once, and its id is the key of its pins.
func TestASecretThatIsOneOfLockstepsWordsChangesNoVerdictOrID(t *testing.T) {
	for _, word := range []string{"differs", "stdout", "secret"} {
		t.Setenv("TOKEN", word)
		suite := load(t, "oracle: echo\ncandidate: printf\nsecrets: [TOKEN]\ncases: [{id: a-"+word+", args: [x]}]")
		expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{"a-<secret:TOKEN>": "differs stdout"})
	}
}
