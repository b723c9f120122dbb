package cases

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

type transcriptPatterns struct{ prompt, continuation, fence *regexp.Regexp }

var transcript = sync.OnceValue(func() transcriptPatterns {
	return transcriptPatterns{
		// "$ " and its like, after what the usual settings of bash, zsh and fish put before it.
		prompt: regexp.MustCompile(`^([ \t]*)(\([\w.-]+\) )?(` + `[$%❯]` + `|\[[\w.-]+@[^\]]*\] ?[$#%]` + `|[\w.-]+@[\w.-]+([: ] ?[^$#%>]*)?[$#%>]` +
			`|(ba)?sh-[\d.]+[$#]` + `|~[^\s$%]* ?[$%]` + `|➜  \S+( git:\(\S+\)( ✗)?)?` + `)[ \x{a0}]+`),
		continuation: regexp.MustCompile(`^((d?quote|bquote|heredocd?|pipe|cmdand|cmdor|cmdsubst|for|while|if|then|else) ?)*>( |$)`),
		fence:        regexp.MustCompile("^[ \t]*(```+|~~~+)[ {.]*([\\w-]*)[^`]*$"),
	}
})

// shellLanguages are the names that Markdown gives to a block of commands.
var shellLanguages = []string{"", "sh", "bash", "zsh", "fish", "shell", "console", "shell-session", "sh-session", "shellsession", "terminal", "text"}

func (r *commandReader) isMarkup() bool {
	return slices.Contains([]string{".md", ".markdown", ".mdx", ".rst"}, filepath.Ext(r.name)) ||
		slices.ContainsFunc(r.lines, func(line string) bool { return strings.HasPrefix(line, "```") })
}

// readMarkup reads the fenced and the indented blocks of a README, and none of its prose.
func (r *commandReader) readMarkup() {
	indented := func(line string) bool { return strings.HasPrefix(line, "   ") || strings.HasPrefix(line, "\t") }
	for i := 0; i < len(r.lines); i++ {
		line, end := r.lines[i], i+1
		skip := func(while func(line string) bool) {
			for end < len(r.lines) && while(r.lines[end]) {
				end++
			}
		}
		if fence := transcript().fence.FindStringSubmatch(line); fence != nil && filepath.Ext(r.name) != ".rst" {
			skip(func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), fence[1]) })
			if slices.Contains(shellLanguages, strings.ToLower(fence[2])) {
				r.readBlock(i+1, end)
			}
			i = end
		} else if transcript().prompt.MatchString(line) || indented(line) && (i == 0 || r.lines[i-1] == "") {
			skip(func(line string) bool { return line != "" && !transcript().fence.MatchString(line) })
			r.readBlock(i, end)
			i = end - 1
		}
	}
}

// readBlock reads some lines as a transcript if one has a prompt, and reports whether
// that was so. Otherwise each line is a command.
func (r *commandReader) readBlock(from, to int) (isTranscript bool) {
	plain := func(line string) string { return history().escape.ReplaceAllString(line, "") }
	if !slices.ContainsFunc(r.lines[from:to], func(line string) bool { return transcript().prompt.MatchString(plain(line)) }) {
		r.readList(from, to)
		return false
	}
	for i := from; i < to; i++ {
		line := plain(r.lines[i])
		prompt := transcript().prompt.FindStringSubmatch(line)
		if prompt == nil {
			if line != "" {
				r.output++
			}
			continue
		}
		// A ">" that is indented more than the prompt is a redirection.
		continuation := func(next string) (string, bool) {
			next = strings.TrimPrefix(plain(next), prompt[1])
			return transcript().continuation.ReplaceAllString(next, ""), !transcript().prompt.MatchString(next)
		}
		text, first := line[len(prompt[0]):], i
		if filepath.Ext(r.name) != ".t" {
			i = r.readCommand(i, to, text, true, continuation)
			continue
		}
		// In cram's files, ">" goes on even after a whole command.
		for ; i+1 < to && strings.HasPrefix(r.lines[i+1]+" ", prompt[1]+"> "); i++ {
			next, _ := continuation(r.lines[i+1])
			text += "\n" + next
		}
		r.readCommand(first, first, text, true, nil)
	}
	return true
}
