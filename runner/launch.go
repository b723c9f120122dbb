package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// An interpreter, a wrapper such as env, or a shell starts well enough when the
// program that it was to run is missing. Its complaint is then all that the side
// did, and two sides would agree on it.

// complaintBytes is how much of stderr is searched for such a complaint.
const complaintBytes = 2 << 10

var (
	interpreterName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(python|pypy|node|nodejs|bun|deno|ruby|perl|php|lua|luajit|java|Rscript|sh|ash|bash|dash|ksh|zsh)[\d.]*$`)
	})
	// Each of these captures what was not found.
	missingScript = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?im)(?:can(?:'|no)t open(?: file| perl script| input file:)?|cannot find module|module not found|could not open input file:|unable to access jarfile|no such file or directory --) (?:'(.+?)'|"(.+?)"|(.+?)(?::| \(|$))|: ([^:\n]+): no such file or directory$`)
	})
	missingModule = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)\A.*(?:: No module named '?|Could not find or load main class )([\w.]+)`)
	})
	missingCommand = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)(?::|command|exec|execute) ['‘]?([^\s:'‘’]+)['’]?: (?:command not found|not found|No such file or directory|Permission denied)$`)
	})
	unknownToShell = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)\d: (\S+): (?:command )?not found$`)
	})
)

func complaintOf(step observe.Step) string {
	stderr := step.Stderr.Bytes
	text, _ := stderr.Slice(0, min(stderr.Len(), complaintBytes)).Bytes()
	return string(text)
}

// checkLaunch returns an error if a step ended because something that the side's
// own command names is missing. What a case names may well be missing on purpose.
func (v *visit) checkLaunch(step *cases.Step, seen observe.Step) error {
	p := v.side.program
	if len(p.args) == 0 || v.side.variant != nil || seen.Stderr.Bytes.Len() == 0 || seen.Succeeded && step.Shell == "" {
		return nil
	}
	args, err := placeholder.Args(p.args, v.lookup)
	if err != nil {
		return nil
	}
	// The words inside a quoted script count too, as in sh -c 'python3 old.py'.
	words := []string{p.name}
	for _, arg := range args {
		for word := range strings.FieldsSeq(arg) {
			words = append(words, strings.Trim(word, `"';`))
		}
	}
	complaint := complaintOf(seen)
	if remedy := v.launchRemedy(words, step, seen.Exit, complaint); remedy != "" {
		return fmt.Errorf("could not start: %s%s", remedy, tail([]byte(complaint), v.session.masker.For(v.o)))
	}
	return nil
}

func (v *visit) launchRemedy(words []string, step *cases.Step, exit observe.Exit, complaint string) string {
	for i, word := range words {
		if !interpreterName().MatchString(filepath.Base(word)) {
			continue
		}
		operands := words[i+1:]
		if found := missingModule().FindStringSubmatch(complaint); found != nil {
			if slices.ContainsFunc(operands, func(word string) bool { return strings.HasPrefix(word+".", found[1]+".") }) {
				return fmt.Sprintf(`%s cannot find %s; a side runs in an empty folder, so give it a search path in "env", such as PYTHONPATH: ${{ suite }}`, filepath.Base(word), found[1])
			}
		}
		at := slices.IndexFunc(operands, func(word string) bool { return !strings.HasPrefix(word, "-") && strings.ContainsAny(word, "/.") })
		if at >= 0 && v.lacksScript(operands[at], complaint) {
			return operands[at] + " does not exist where the side runs; check the path, and write ${{ suite }}/PATH for a folder or inside quotes"
		}
	}
	if exit.Ending == observe.Exited && (exit.Code == 126 || exit.Code == 127) {
		found := missingCommand().FindStringSubmatch(complaint)
		if found != nil && slices.Contains(words[1:], found[1]) && !slices.Contains(step.Args, found[1]) {
			return found[1] + " is missing or not executable; check the side's command, and write ${{ suite }}/PATH inside quotes"
		}
	}
	return ""
}

func (v *visit) lacksScript(script, complaint string) bool {
	found := missingScript().FindStringSubmatch(complaint)
	if found == nil || filepath.Base(strings.Join(found[1:], "")) != filepath.Base(script) {
		return false
	}
	if !filepath.IsAbs(script) {
		script = filepath.Join(v.cwd, script)
	}
	_, err := os.Stat(script)
	return err != nil
}

// noteUncalled deals with a case whose scripts never reached the side. They may
// reach it by other means, such as a variable, and that is worth a notice; but
// one that stumbled over an unknown name has compared nothing.
func (v *visit) noteUncalled() error {
	s := v.session
	for _, step := range v.o.Steps {
		if found := unknownToShell().FindStringSubmatch(complaintOf(step)); found != nil {
			return fmt.Errorf("the shell script never ran the side, and %q is not a command; scripts call the side %q, which \"program\" in the suite changes", found[1], s.scriptNames()[0])
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uncalled = append(s.uncalled, v.c.ID)
	return nil
}
