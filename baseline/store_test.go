package baseline

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// commandCases has a case for each way in which a verdict can come about. The side runs
// its argument as a script, in which $S is "old" or "new".
const commandCases = `
program: app
secrets: [TOKEN]
oracle: {command: sh ./side.sh, env: {S: old}}
candidate: {command: sh ./side.sh, env: {S: new}}
defaults:
  live: false
  env: {DIR: "${{ suite }}/counters"}
  normalize: [RULES]
cases:
  - {id: same, args: [echo hi]}
  - {id: differs, args: ['echo $S; echo $S >&2; echo $S > out; test $S = old']}
  - {id: binary, args: ['printf "\377\000$S"; mkdir d; ln -s $S d/link; chmod 700 d']}
  - {id: large, args: ['seq 20000; echo $S; for n in $(seq 60); do seq $n 400 > f$n; done']}
  - {id: hidden, args: ['echo id=$S'], normalize: [{replace: 'id=\w+', with: id}]}
  - {id: spelling, args: ['test $S = old && echo "{\"n\": 1.0}" || echo "{\"n\":1}"'], normalize: [json]}
  - {id: noisy, args: ['echo noise $(od -An -N8 -tx8 /dev/urandom)']}
  - {id: noisy-and-wrong, args: ['echo noise $(od -An -N8 -tx8 /dev/urandom); echo $S >&2']}
  - {id: live, live: true, repeat: 2, args: ['echo $S']}
  - {id: repeated, repeat: 3, args: ['echo >> $DIR/$S; test $S = new -a $(($(wc -l < $DIR/$S) % 3)) = 0 && echo wrong; true']}
  - {id: both-failed, args: ['echo no >&2; exit 3']}
  - {id: named-failure, args: [exit 3], expect: {exit: 3}}
  - {id: not-as-recorded, args: [exit 3], recorded: {exit: 0}}
  - {id: signal, args: ['test $S = old || kill -TERM $$']}
  - {id: slow-oracle, timeout: 200ms, args: ['echo waiting; exec sleep 20']}
  - {id: failed-setup, setup: 'echo broken; exit 1', args: [echo]}
  - {id: failed-cleanup, cleanup: exit 1, args: [echo]}
  - {id: skipped, skip: later, args: [echo]}
  - {id: required, requires: {script: exit 1}, args: [echo]}
  - {id: places, args: ['pwd; echo $HOME "<cwd>" "<secret:TOKEN>" $S'], expect: {stdout: {contains: ["${{ cwd }}", "${{ home }}"]}}}
  - {id: side, args: ['echo oracle'], expect: {stdout: {contains: ["${{ side }}"]}}}
  - {id: secret, args: ['echo $TOKEN $S; printf "u:$TOKEN" | base64'], expect: {stdout: {not_matches: ['tok-\w+']}}}
  - {id: secret-expected, args: ['echo $TOKEN | tee t | gzip -n > t.gz'], expect: {stdout: {contains: ["${{ env.TOKEN }}"]}}}
  - {id: never-called, shell: echo alone}
  - {id: maybe-called, shell: 'echo $S'}
  - {id: late-output, args: ['sleep 20 & echo early']}
  - {id: state, args: ['echo $S > db'], observe: {db: cat db}}
  - {id: contract, compare: false, args: ['echo $S'], expect: {stdout: "old\n"}}
  - {id: judged, compare: false, args: ['echo $S'], expect: {judge: {command: sh judge.sh, min: 4}}}
  - id: captures
    steps:
      - args: ['echo "{\"id\": \"id-$S-12345\", \"key\": \"minted-$S-9f8e7d6c5b4a\"}"']
        capture: {id: {json: $.id, volatile: true}, key: {json: $.key, secret: true}}
      - {args: ['echo ${{ id }} ${{ key }}'], expect: {stdout: {contains: ["${{ id }}", "${{ key }}"]}}}
  - id: lost-capture
    steps: [{args: ['test $S = old && echo "{\"id\": 1}"; true'], capture: {id: {json: $.id}}}, {args: [echo]}]
`

const trafficCases = `
secrets: [TOKEN]
oracle: {command: sh ./side.sh, env: {S: old}}
candidate: {command: sh ./side.sh, env: {S: new}}
defaults:
  live: false
  env: {URL: "${{ stub }}"}
  stub: {routes: [{match: GET /a, body: ok}]}
  normalize: [RULES]
cases:
  - {id: same, args: ['curl -s -H "Authorization: Bearer $TOKEN" $URL/a']}
  - {id: unanswered, args: ['curl -s $URL/b?side=$S']}
  - {id: one-sided, args: ['test $S = new || curl -s $URL/a']}
  - {id: same-credential, args: ['c=$(echo minted-9f8e | tr f 7); echo $c; curl -s -H "X-Api-Key: $c" $URL/a?$S']}
  - {id: other-credential, args: ['curl -s -H "Authorization: Bearer minted-$(echo $S | tr a-z A-Z)-9f8e7d6c" $URL/a']}
  - {id: basic, args: ['c=minted-$(echo $S | tr a-z A-Z)-9f8e; echo $c; curl -s -u ada:$c $URL/a']}
  - {id: upstream, stub: {upstream: "ADDRESS"}, args: ['curl -s $URL/up']}
`

const endpointCases = `
oracle: ADDRESS/old
candidate: ADDRESS/new
defaults: {normalize: [RULES]}
cases:
  - {id: same, request: GET /same}
  - {id: differs, request: GET /side}
  - {id: write, request: POST /side}
  - {id: outage, request: GET /down}
  - {id: cookie, steps: [{request: GET /login}, {request: GET /me}], normalize: [{replace: 'minted[0-9a-f]{24}|\b[0-9a-f]{32}\b', with: SID}]}
  - id: from-variable
    request: {method: GET, path: /me, headers: {x-api-key: "${{ env.UNDECLARED }}"}}
    expect: {body: {not_contains: ["${{ env.UNDECLARED }}"]}}
`

// A judgement from a store must be that of a new run: under the rules of the stored
// run, with rules added, and with rules taken away.
func TestAStoredRunIsJudgedLikeANewOne(t *testing.T) {
	const rules = `{replace: 'old|new', with: SIDE}, {replace: 'noise \w+', with: noise}`
	t.Setenv("TOKEN", "tok-3f9a/1c77e2")
	t.Setenv("UNDECLARED", "minted-by-hand-77")
	var calls atomic.Int32
	var session atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		// Reports show the date, and the runs that are compared are made at different times.
		w.Header()["Date"] = nil
		switch side, path, _ := strings.Cut(r.URL.Path[1:], "/"); path {
		case "side":
			fmt.Fprintf(w, `{"side": %q}`, side)
		case "down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "login":
			session.Store(fmt.Sprintf("%x", rand.Text()[:16]))
			http.SetCookie(w, &http.Cookie{Name: "sid", Value: session.Load().(string)})
		case "me":
			fmt.Fprint(w, r.Header.Get("Cookie"), r.Header.Get("X-Api-Key"))
		}
	}))
	defer server.Close()
	for name, text := range map[string]string{"commands": commandCases, "traffic": trafficCases, "endpoints": endpointCases} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath("curl"); err != nil && name == "traffic" {
				t.Skip("needs curl")
			}
			dir, stores := t.TempDir(), t.TempDir()
			launches := filepath.Join(stores, "launches")
			write(t, launches, "")
			write(t, filepath.Join(dir, "side.sh"), "echo >> "+launches+"\neval \"$1\"\n")
			write(t, filepath.Join(dir, "judge.sh"), `grep -q '"old' && echo '{"score": 5}' || echo '{"score": 2}'`)
			text := strings.NewReplacer("ADDRESS", server.URL, "${{ suite }}/counters", t.TempDir()).Replace(text)
			load := func(rules string) *cases.Suite {
				write(t, filepath.Join(dir, defaultSuite), strings.Replace(text, "RULES", rules, 1))
				return must(cases.Load(dir))
			}
			live := map[string]*runner.Report{}
			for i, rules := range []string{"", rules} {
				suite, options := load(rules), runner.Options{Strict: true}
				must(0, CreateStore(suite, &options, Storing{Dir: filepath.Join(stores, fmt.Sprint(i))}))
				live[rules] = must(runner.Run(t.Context(), suite, options))
				options.Store.(*recorder).journal.file.Close()
			}
			before := fmt.Sprint(calls.Load(), len(must(os.ReadFile(launches))))
			for i := range 2 {
				for rules, want := range live {
					suite, options := load(rules), runner.Options{Strict: true}
					must(0, OpenStore(suite, &options, Storing{Dir: filepath.Join(stores, fmt.Sprint(i))}))
					got := must(runner.Run(t.Context(), suite, options))
					if diff := cmp.Diff(steady(want), steady(got), sameJudgement); diff != "" {
						t.Errorf("store %d under the rules [%s]:\n%s", i, rules, diff)
					}
				}
			}
			if after := fmt.Sprint(calls.Load(), len(must(os.ReadFile(launches)))); after != before {
				t.Errorf("the calls and launches went from %s to %s", before, after)
			}
			if want := map[string]int{"commands": 6, "traffic": 2, "endpoints": 4}[name]; len(verdictsOf(live[""])) < want {
				t.Errorf("the cases reach only the verdicts %v", verdictsOf(live[""]))
			}
			for _, secret := range []string{"3f9a", "9f8e7d6c", "minted-978e", "minted-OLD-9f8e", "9f8e7d6c5b4a", "minted-by-hand", fmt.Sprint(session.Load())} {
				if file := fileHolding(stores, secret); file != "" {
					t.Errorf("%s holds %s", file, secret)
				}
			}
		})
	}
}

func verdictsOf(report *runner.Report) map[runner.Verdict]bool {
	found := map[runner.Verdict]bool{}
	for _, r := range report.Cases {
		found[r.Verdict] = true
	}
	return found
}

// steady takes out of a report the random texts, in which two new runs differ too.
func steady(report *runner.Report) *runner.Report {
	for _, r := range report.Cases {
		for i, d := range r.Differences {
			if d.Noisy {
				r.Differences[i] = runner.Difference{Channel: d.Channel, Noisy: true}
			}
		}
		if strings.HasPrefix(r.ID, "noisy") {
			r.Suggested, r.Oracle, r.Candidate = nil, nil, nil
		}
	}
	return report
}

var sameJudgement = cmp.Options{
	cmpopts.EquateEmpty(),
	cmpopts.SortSlices(func(a, b runner.Notice) bool { return a.Text < b.Text }),
	cmpopts.IgnoreFields(runner.Report{}, "Groups"),
	cmpopts.IgnoreFields(runner.RunInfo{}, "ID", "From", "Started", "Seconds"),
	cmpopts.IgnoreFields(runner.Result{}, "Seconds"),
	cmpopts.IgnoreFields(runner.SideResult{}, "Seconds"),
	cmpopts.IgnoreFields(runner.Call{}, "Seconds"),
	cmpopts.IgnoreFields(normalize.Hidden{}, "Oracle", "Candidate"),
}

func fileHolding(dir, text string) (found string) {
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(string(must(os.ReadFile(path))), text) {
			found = path
		}
		return err
	}))
	return found
}

func TestCasesThatShareFixturesAreFrozenWithOneCopy(t *testing.T) {
	for _, size := range []int{100, 3000} {
		suite := loadSuite(t, "oracle: [sh, -c, 'echo $0 > f7-$0']\ncases: [{id: a, fixtures: [.], args: ['${{ n }}'], matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8]}}]")
		for n := range 200 {
			write(t, filepath.Join(suite.Dir, fmt.Sprint("f", n)), strings.Repeat(fmt.Sprintf("%04d\n", n), size/5))
		}
		sizeOf := func(tag string, ids ...string) (bytes int64) {
			folder := filepath.Join(suite.Dir, frozenName)
			must(Freeze(t.Context(), suite, runner.Options{Selection: cases.Selection{Cases: ids}}, tag, false))
			must(0, filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					bytes += must(entry.Info()).Size()
				}
				return err
			}))
			must(0, os.Rename(folder, filepath.Join(t.TempDir(), tag)))
			return bytes
		}
		if one, all := sizeOf("one", suite.Cases[0].ID), sizeOf("all"); all > one*2 {
			t.Errorf("with files of %d bytes, one case takes %d bytes and eight take %d", size, one, all)
		}
	}
}

func TestFreezingOneCaseAgainKeepsTheFilesThatOthersShare(t *testing.T) {
	suite := loadSuite(t, "oracle: [sh, -c, 'for n in $(seq 50); do seq $n 500 > f$n; done']\ncases: [{id: a}, {id: b}, {id: c}]")
	must(Freeze(t.Context(), suite, runner.Options{}, "v1", false))
	must(0, suite.SetSide("oracle", "echo"))
	must(Freeze(t.Context(), suite, runner.Options{Selection: cases.Selection{Cases: []string{"c"}}}, "v1", true))
	wantVerdict(t, suite, "sh -c 'for n in $(seq 50); do seq $n 500 > f$n; done'", runner.Same)
	wantVerdict(t, suite, "sh -c 'for n in $(seq 50); do seq $n 501 > f$n; done'", runner.Differs)
}
