package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a script that completes commands and flags",
		UsageText: "lockstep completion bash|zsh|fish",
		Description: `Examples:
  source <(lockstep completion bash)
  source <(lockstep completion zsh)
  lockstep completion fish > ~/.config/fish/completions/lockstep.fish`,
		Action: func(c *cli.Context) error {
			script, ok := map[string]func([]*cli.Command) string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.Args().First()]
			if !ok || c.NArg() != 1 {
				return errors.New("name the shell: bash, zsh or fish")
			}
			_, err := io.WriteString(c.App.Writer, script(c.App.VisibleCommands()))
			return err
		},
	}
}

// The scripts hold every word themselves. Asking the program on each Tab would
// risk running a half-typed command.

func bashCompletion(commands []*cli.Command) string {
	var names []string
	var arms strings.Builder
	for _, command := range commands {
		names = append(names, command.Name)
		fmt.Fprintf(&arms, "\t\t%s) words='%s' ;;\n", command.Name, strings.Join(flagWords(command), " "))
	}
	return fmt.Sprintf(`_lockstep() {
	local current=${COMP_WORDS[COMP_CWORD]} words=
	if [ "$COMP_CWORD" -eq 1 ]; then
		words='%s'
	elif [ "${current:0:1}" = - ]; then
		case ${COMP_WORDS[1]} in
%s		esac
	fi
	COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _lockstep lockstep
`, strings.Join(names, " "), arms.String())
}

func zshCompletion(commands []*cli.Command) string {
	var names, arms strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&names, "\t\t\t'%s:%s'\n", command.Name, strings.ReplaceAll(command.Usage, "'", `'\''`))
		fmt.Fprintf(&arms, "\t\t%s) compadd -- %s ;;\n", command.Name, strings.Join(flagWords(command), " "))
	}
	return fmt.Sprintf(`_lockstep() {
	if (( CURRENT == 2 )); then
		local -a subcommands=(
%s		)
		_describe command subcommands
	elif [[ $PREFIX == -* ]]; then
		case $words[2] in
%s		esac
	else
		_files
	fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef _lockstep lockstep
`, names.String(), arms.String())
}

func fishCompletion(commands []*cli.Command) string {
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`, "`", "").Replace
	var script strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&script, "complete -c lockstep -f -n __fish_use_subcommand -a %s -d '%s'\n", command.Name, quote(command.Usage))
		for _, flag := range command.VisibleFlags() {
			documented := flag.(cli.DocGenerationFlag)
			value := ""
			if documented.TakesValue() {
				value = " -r"
			}
			fmt.Fprintf(&script, "complete -c lockstep -n '__fish_seen_subcommand_from %s' -l %s%s -d '%s'\n",
				command.Name, flag.Names()[0], value, quote(documented.GetUsage()))
		}
	}
	return script.String()
}

func flagWords(command *cli.Command) []string {
	var words []string
	for _, flag := range command.VisibleFlags() {
		words = append(words, "--"+flag.Names()[0])
	}
	return words
}
