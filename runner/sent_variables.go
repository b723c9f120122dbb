package runner

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

// noteGiven is noteSent for the caller's variables that a command or a script gets. One
// holds a credential if its own name says so, or that of its flag, header or variable.
func (r *runState) noteGiven(step *cases.Step) {
	// A credential may be one part of a header, as in: Token token="...", id="1".
	for _, sent := range r.o.Facts.Sent {
		for name, at := range secret.NamedValues(sent.Value) {
			r.noteField(name, sent.Value[at[0]:at[1]], true)
		}
	}
	for _, name := range r.c.PassEnv {
		r.noteVariable(name, name)
	}
	side := &r.side.config
	for _, variable := range slices.Concat(r.c.Env, side.Env, step.Env) {
		r.noteVariablesIn(variable.Name, variable.Value)
	}
	flag := ""
	for _, text := range slices.Concat(side.Command, side.Serve, step.Args, []string{"", step.Shell, step.Stdin.Text}) {
		r.noteVariablesIn(flag, text)
		if flag = ""; strings.HasPrefix(text, "-") && !strings.Contains(text, "=") {
			flag = text
		}
	}
	for i, action := range step.Dialog {
		if action.Type != nil {
			for _, word := range append(promptWords(step.Dialog[:i]), "") {
				r.noteVariablesIn(word, action.Type.Text)
			}
		}
	}
}

// noteVariablesIn looks at a template, which is the value of a flag or variable with this name.
func (r *runState) noteVariablesIn(name, template string) {
	if !strings.Contains(template, "env.") {
		return
	}
	text, _ := placeholder.Text(template, r.lookup)
	for _, used := range placeholder.Names(template) {
		variable, ok := strings.CutPrefix(used, "env.")
		if !ok {
			continue
		}
		r.noteVariable(variable, variable)
		r.noteVariable(name, variable)
		value, _ := r.session.suite.Variable(variable)
		for name, at := range secret.NamedValues(text) {
			if text[at[0]:at[1]] == value {
				r.noteVariable(name, variable)
			}
		}
	}
}

// noteVariable notes a variable's value if it is a credential under this name. Many such
// names hold a word or a path, as AUTH_BACKEND and SSH_AUTH_SOCK do.
func (r *runState) noteVariable(name, variable string) {
	value, _ := r.session.suite.Variable(variable)
	if !slices.Contains(r.session.suite.Secrets, variable) && !filepath.IsAbs(value) && !strings.Contains(value, "://") {
		r.noteField(name, value, true)
	}
}
