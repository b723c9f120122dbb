package shell

import "mvdan.cc/sh/v3/shell"

// Split reads back the words of a command line that Join wrote. It runs
// nothing, and a variable stays as "$NAME".
func Split(line string) ([]string, error) {
	return shell.Fields(line, func(name string) string { return "$" + name })
}
