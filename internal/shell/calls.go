package shell

import "mvdan.cc/sh/v3/syntax"

// Calls returns the arguments of each call of a command in a script. A word that the
// shell works out is empty.
func Calls(script, command string) (calls [][]string) {
	file := parse(script)
	if file == nil {
		return nil
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && commandName(call) == command && command != "" {
			var args []string
			for _, word := range call.Args[1:] {
				text, _ := literal(word)
				args = append(args, text)
			}
			calls = append(calls, args)
		}
		return true
	})
	return calls
}

// IsLauncher reports whether a program only runs the one that its arguments name.
func IsLauncher(name string) bool {
	_, found := wrappers[name]
	return found
}
