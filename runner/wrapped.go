package runner

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/lockstep/lockstep/internal/placeholder"
)

var errNotStarted = errors.New("lockstep does not start it")

// Wrapped is Variant for either side of the session, which keeps its role. It fails
// for a side that lockstep does not start. The Command of v is not used.
func (s *Session) Wrapped(side Side, v Variant) (Side, error) {
	l, ok := side.(*liveSide)
	if !ok || l.config.URL != "" {
		return nil, errNotStarted
	}
	v.Command = ""
	wrapped := &liveSide{session: s, role: l.role, origin: l.origin, config: l.config, variant: &v, named: l.named, program: l.program, info: l.info}
	return wrapped, s.redactError(l.startErr)
}

// Program says which files are a side's own.
type Program struct {
	// Words are the side's command, with the placeholders filled in that have one value for all cases.
	Words []string
	// Executable is the file that is launched.
	Executable string
	// Scripts are the files that the command gives to an interpreter. Interpreted is set
	// when it gives one anything to run, which may also be a module or text.
	Scripts     []string
	Interpreted bool
}

// Program describes a side of the session. It is empty for one that lockstep does not start.
func (s *Session) Program(side Side) (p Program) {
	l, ok := side.(*liveSide)
	if !ok || l.config.URL != "" || l.startErr != nil {
		return p
	}
	p.Executable = l.program.path
	for _, word := range l.words() {
		p.Words = append(p.Words, placeholder.Fill(word, s.variables(l.origin), nil))
	}
	for i, word := range p.Words {
		var scripts []string
		switch name, operands := filepath.Base(word), p.Words[i+1:]; {
		case interpreterName().MatchString(name):
			scripts = scriptOperands(operands)
		case toolName().MatchString(name):
			scripts = scriptOptions(operands)
		}
		if p.Interpreted = len(scripts) > 0; p.Interpreted {
			p.Scripts = slices.DeleteFunc(scripts, func(path string) bool { return !slices.Contains(l.program.files, path) })
			break
		}
	}
	return p
}

// IsInterpreter reports whether a program is a shell or runs a general language, so that
// many unrelated programs use it.
func IsInterpreter(path string) bool {
	return interpreterName().MatchString(filepath.Base(path))
}
