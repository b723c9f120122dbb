package observe_test

// These tests find the fields of an Observation by reflection. A new field counts
// as compared, and fails here until every stage handles it.

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// notCompared lists the fields that are only for reports, masks and expectations.
var notCompared = []string{
	"Steps.ID", "Steps.Succeeded", "Steps.Elapsed", "Steps.Requests", "Steps.Streamed",
	"Traffic.Status", "Traffic.Unanswered", "Traffic.Nearest", "Traffic.At", "Traffic.During", "Facts",
	"Calls.During", "Calls.Unanswered", "Calls.Nearest",
}

// notWalked lists the texts that the suite or lockstep wrote, and no side.
var notWalked = []string{
	"Steps.ID", "State.Name", "Files.Type", "Traffic.Step", "Traffic.During", "Facts.Recording.Request.Step", "Facts.Recording.Request.During",
	"Facts.Captures.Name", "Facts.Captures.At", "Facts.Places", "Facts.BasePath", "Facts.Sent", "Facts.Packing", "Facts.Used",
	"Calls.Step", "Calls.During", "Facts.Drawn.Name",
	// A side must get these files as they are. Freezing refuses them if they hold a secret.
	"Facts.Prepared",
}

// under reports whether a path is one of the list, or a field of one.
func under(list []string, path string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return path == item || strings.HasPrefix(path, item+".") })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// fields returns the fields of o that have no fields of their own, by path. It
// gives each empty list one item, and each nil pointer a value.
func fields(o *observe.Observation) map[string]any {
	found := map[string]any{}
	var visit func(path string, v reflect.Value)
	visit = func(path string, v reflect.Value) {
		switch v.Interface().(type) {
		case observe.Content, observe.Blob, *codec.Value, time.Time:
			found[path] = v.Addr().Interface()
			return
		}
		switch v.Kind() {
		case reflect.Struct:
			for i := range v.NumField() {
				visit(strings.TrimPrefix(path+"."+v.Type().Field(i).Name, "."), v.Field(i))
			}
		case reflect.Pointer:
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			visit(path, v.Elem())
		case reflect.Slice, reflect.Array:
			if v.Len() == 0 {
				v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			}
			visit(path, v.Index(0))
		default:
			found[path] = v.Addr().Interface()
		}
	}
	visit("", reflect.ValueOf(o).Elem())
	return found
}

// setText reports false for a field that holds no text.
func setText(field any, text string) bool {
	switch field := field.(type) {
	case *observe.Content:
		*field = observe.DataContent(codec.NewString(text), codec.FormatJSON)
	case *observe.Blob:
		*field = observe.NewBlob([]byte(text))
	case **codec.Value:
		*field = codec.NewString(text)
	default:
		v := reflect.ValueOf(field).Elem()
		if v.Kind() != reflect.String {
			return false
		}
		v.SetString(text)
	}
	return true
}

// sample returns an observation in which every text is the given one.
func sample(text string) *observe.Observation {
	o := new(observe.Observation)
	for _, field := range fields(o) {
		setText(field, text)
	}
	o.Files[0].Type, o.Steps[0].ID, o.Steps[0].Succeeded = observe.Regular, "1", true
	return o
}

// change is two observations that differ in one field.
type change struct{ before, after *observe.Observation }

func changeOf(path string) change {
	c := change{sample("a"), sample("a")}
	switch v := reflect.ValueOf(fields(c.after)[path]); {
	case setText(v.Interface(), "b"):
	case v.Elem().CanInt():
		v.Elem().SetInt(1)
	case v.Elem().CanUint():
		v.Elem().SetUint(1)
	case v.Elem().Kind() == reflect.Bool:
		v.Elem().SetBool(!v.Elem().Bool())
	case v.Elem().Kind() == reflect.Map:
		v.Elem().Set(reflect.ValueOf(map[string]float64{"a": 1}))
	default:
		v.Elem().Set(reflect.ValueOf(time.Now()))
	}
	// Some fields have a meaning only beside a certain value of another.
	for _, o := range []*observe.Observation{c.before, c.after} {
		switch o.Steps[0].Requests = nil; path {
		case "Steps.Exit.Detail":
			o.Steps[0].Exit.Ending = observe.Signaled
		case "Steps.Stdout", "Steps.Stderr":
			o.Steps[0].Response = nil
		case "Files.HardLink":
			o.Files = append(o.Files, observe.File{Path: "y", HardLink: "a"})
		case "Files.Target":
			o.Files[0].Type = observe.Link
		}
	}
	return c
}

// comparedChanges returns a change of each compared field, without any facts.
func comparedChanges() map[string]change {
	changes := map[string]change{}
	for path := range fields(sample("a")) {
		if !under(notCompared, path) {
			c := changeOf(path)
			c.before.Facts, c.after.Facts = observe.Facts{}, observe.Facts{}
			changes[path] = c
		}
	}
	return changes
}

func TestEqualSeesExactlyTheComparedFields(t *testing.T) {
	for path := range fields(sample("a")) {
		c, want := changeOf(path), under(notCompared, path)
		if observe.Equal(c.before, c.after) != want || observe.Equal(c.after, c.before) != want {
			t.Errorf("after a change of %s, Equal must be %v", path, want)
		}
	}
	for reason, c := range map[string]struct {
		change func(*observe.Observation)
		equal  bool
	}{
		"a missing step":   {func(o *observe.Observation) { o.Steps = nil }, false},
		"bytes, not data":  {func(o *observe.Observation) { o.Steps[0].Stdout.Data = nil }, false},
		"another decoder":  {func(o *observe.Observation) { o.Steps[0].Stdout.Format = "yaml" }, true},
		"a missing header": {func(o *observe.Observation) { o.Traffic[0].Header = nil }, false},
	} {
		changed := sample("a")
		if c.change(changed); observe.Equal(sample("a"), changed) != c.equal {
			t.Errorf("with %s, Equal must be %v", reason, c.equal)
		}
	}
}

func TestTheWalkReachesEveryText(t *testing.T) {
	walked, want := sample("a"), sample("b")
	for s := range observe.AllSlots(walked) {
		if s.Text != nil {
			*s.Text = "b"
		} else if setText(s.Content, "b"); s.Channel == observe.ChannelUpstream {
			*s.Content = observe.Text("b")
		}
	}
	got := fields(walked)
	for path, field := range fields(want) {
		if !under(notWalked, path) && !reflect.DeepEqual(got[path], field) {
			t.Errorf("the walk misses %s; add it to its channel in the table", path)
		}
	}
}

func TestACloneSharesNothingWithItsOriginal(t *testing.T) {
	original := sample("a")
	for path, field := range fields(observe.Clone(original)) {
		if !under(notWalked, path) && setText(field, "b") && !reflect.DeepEqual(original, sample("a")) {
			t.Fatalf("a clone shares %s; copy it in its channel's unshare", path)
		}
	}
}

func TestEveryComparedFieldIsInOneChannel(t *testing.T) {
	for _, channel := range observe.Channels {
		if len(slices.Collect(observe.ChannelSlots(sample("a"), channel))) == 0 {
			t.Errorf("the walk finds nothing in %s", channel)
		}
	}
	for path, c := range comparedChanges() {
		if channels := channelsOf(c); len(channels) != 1 {
			t.Errorf("%s is cleared with the channels %q, and must be with one", path, channels)
		}
	}
}

// channelsOf returns the channels without which the change is gone.
func channelsOf(c change) []string {
	return slices.DeleteFunc(slices.Clone(observe.Channels), func(channel string) bool {
		a, b := observe.Clone(c.before), observe.Clone(c.after)
		observe.Clear(a, channel)
		observe.Clear(b, channel)
		return !observe.Equal(a, b)
	})
}

func TestTheDifferReportsEveryFieldInItsChannel(t *testing.T) {
	for path, c := range comparedChanges() {
		differences, err := differ.Compare(c.before, c.after)
		if err != nil || len(differences) == 0 || !slices.Contains(channelsOf(c), differences[0].Channel) {
			t.Errorf("a change of %s gives %+v, %v", path, differences, err)
		}
	}
}

func TestEveryTextIsMasked(t *testing.T) {
	const secret = "hunter2-swordfish"
	masker := must(normalize.NewMasker([]normalize.Secret{{Name: "KEY", Value: secret}}))
	frozen, _, err := masker.Freeze(nil, sample(secret), normalize.FreezeOptions{})
	compared := must(masker.Apply(t.Context(), nil, sample(secret), sample(secret), normalize.Options{})).Oracle
	raw := fields(sample(secret))
	for stage, o := range map[string]*observe.Observation{"Mask": must(masker.Mask(nil, sample(secret))), "Freeze": must(frozen, err), "Apply": compared} {
		for path, field := range fields(o) {
			if !under(notWalked, path) && reflect.DeepEqual(field, raw[path]) && setText(field, "") {
				t.Errorf("%s leaves the secret in %s", stage, path)
			}
		}
	}
}

func TestIgnoreChannelHidesThatChannelAlone(t *testing.T) {
	masker := must(normalize.NewMasker(nil))
	for path, c := range comparedChanges() {
		for _, channel := range observe.Channels {
			out := must(masker.Apply(t.Context(), []normalize.Rule{{CompareFiles: []string{"mtime", "hardlinks"}}, {IgnoreChannel: []string{channel}}}, c.before, c.after, normalize.Options{}))
			hidden := observe.Equal(out.Oracle, out.Candidate)
			if hidden != slices.Contains(channelsOf(c), channel) || hidden && len(out.Hidden) == 0 {
				t.Errorf("a change of %s under ignore_channel: %s: hidden is %v, and the report has %v", path, channel, hidden, out.Hidden)
			}
		}
	}
}

// fixedSide gives each case the observation that is under its id.
type fixedSide map[string]*observe.Observation

func (fixedSide) Info() runner.SideInfo { return runner.SideInfo{Kind: "command", Target: "fixed"} }

func (s fixedSide) Observe(_ context.Context, t *runner.Trial) (*runner.Observation, error) {
	return observe.Clone(s[t.Case().ID]), nil
}

// changedSides returns a suite with a case for each compared field, and two sides
// that differ in that field.
func changedSides(t *testing.T) (suite *cases.Suite, before, after fixedSide) {
	text, before, after := "oracle: 'true'\ncandidate: 'false'\ndefaults: {normalize: {compare_files: [mtime, hardlinks]}}\ncases:\n", fixedSide{}, fixedSide{}
	for path, c := range comparedChanges() {
		text += fmt.Sprintf("  - {id: %s, args: [%[1]s]}\n", path)
		before[path], after[path] = c.before, c.after
	}
	file := filepath.Join(t.TempDir(), "lockstep.yaml")
	must(0, os.WriteFile(file, []byte(text), 0o600))
	return must(cases.Load(file)), before, after
}

func expectVerdicts(t *testing.T, suite *cases.Suite, options runner.Options, want runner.Verdict) {
	t.Helper()
	report := must(runner.Run(t.Context(), suite, options))
	if len(report.Cases) != len(comparedChanges()) {
		t.Fatalf("%d cases ran", len(report.Cases))
	}
	for _, r := range report.Cases {
		if r.Verdict != want {
			t.Errorf("%s: the verdict is %s (%s), and must be %s", r.ID, r.Verdict, r.Reason, want)
		}
	}
}

func TestEveryFieldDiffersAndIsKept(t *testing.T) {
	suite, before, after := changedSides(t)
	kept := t.TempDir()
	expectVerdicts(t, suite, runner.Options{Oracle: before, Candidate: after, Keep: kept}, runner.Differs)
	read := func(dir string) map[string]string {
		files, root := map[string]string{}, os.DirFS(dir)
		must(0, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files[name] = string(must(fs.ReadFile(root, name)))
			}
			return err
		}))
		return files
	}
	for path := range before {
		if maps.Equal(read(filepath.Join(kept, path, "oracle")), read(filepath.Join(kept, path, "candidate"))) {
			t.Errorf("--keep does not show a change of %s", path)
		}
	}
}

func TestEveryFieldIsFrozenAndReadBack(t *testing.T) {
	suite, before, after := changedSides(t)
	must(baseline.Freeze(t.Context(), suite, runner.Options{Oracle: after}, "v1", false))
	frozen := must(baseline.OpenFrozen(suite, "v1"))
	expectVerdicts(t, suite, runner.Options{Oracle: frozen, Candidate: after}, runner.Same)
	expectVerdicts(t, suite, runner.Options{Oracle: frozen, Candidate: before}, runner.Differs)
}
