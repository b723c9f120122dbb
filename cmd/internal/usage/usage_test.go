package usage

import (
	"slices"
	"strings"
	"testing"
)

func TestFlags(t *testing.T) {
	tests := []struct{ reason, help, want string }{
		{"names on one line share an operand", "  -k, --key=KEYDEF   sort via a key\n  -r, --reverse   backwards", "-k V|--key=V|-r|--reverse"},
		{"an optional operand belongs to the long name", "  -c, --color[=WHEN]  paint", "-c|--color=V"},
		{"a synopsis has clusters", "Usage: tool [-nru] [-t CHAR] [-o file] [FILE]...", "-n|-r|-u|-t V|-o V"},
		{"a description after a tab is no operand", "\t-n\tSort numbers\n\t-o FILE\tOutput", "-n|-o V"},
		{"operands in lower case", "  -count int\n    \thow many\n  --arg a v    set a variable", "-count V|--arg V V"},
		{"operands in brackets", "  -w, --width <N>  columns\n  --mode {a,b}  which", "-w V|--width V|--mode V"},
		{"help and version differ anyway", "  -h, --help  this\n  -V, --version  that\n  -a  all\n  -v  print the version", "-a"},
		{"colours and prose", "  \x1b[1m-x\x1b[0m  a well-known flag, like -y but not", "-x|-y"},
		{"a name with and without a value", "  -c, --check, --check=first  check\n  -C, --check=quiet  like -c", "-c|--check=V|-C"},
		{"a value without a name", "      --indent=   spaces\n  -L=   folder", "--indent=V|-LV"},
	}
	for _, test := range tests {
		var got []string
		for _, f := range Flags(test.help) {
			got = append(got, strings.Join(f.Spell(func() string { return "V" }, f.Optional || f.Joined), " "))
		}
		if strings.Join(got, "|") != test.want {
			t.Errorf("%s: got %q, want %s", test.reason, got, test.want)
		}
	}
	if got := Flags("  --when=WORD  one of always,\n      'never', auto or tty")[0].Choices; !slices.Contains(got, "never") || !slices.Contains(got, "tty") {
		t.Errorf("choices: %q", got)
	}
}

func offered(c *Command) string {
	var names []string
	for _, sub := range c.Subcommands {
		names = append(names, strings.Join(sub.Names, "|"))
	}
	for _, f := range c.Options {
		names = append(names, strings.Join(f.Names, "|"))
	}
	return strings.Join(names, " ")
}

func TestStylesOfHelp(t *testing.T) {
	tests := []struct{ reason, help, want string }{
		{"GNU, with flags in prose and at the start of a wrapped line", `Usage: cut OPTION... [FILE]...
  -f, --fields=LIST       select these; unless the
                            -x option of paste is given
      --complement        invert, like grep -v
  -s, --only-delimited like -f but strict
      --help     display this help and exit

Try "ls --all | cut -f1".`, "-f|--fields --complement -s|--only-delimited"},
		{"argparse", `usage: notes [-h] [--db DB] [--color | --no-color]
             {add,list,ls,prune} ...

positional arguments:
  {add,list,ls,prune}
    add                 add a note that is long and
                        wraps
    list (ls)           list them

options:
  -h, --help            show this help message and exit
  -d DB, --db DB        the file
  --color, --no-color`, "add list|ls prune -d|--db --color --no-color"},
		{"argparse with a metavar", "usage: t [-h] COMMAND ...\n\npositional arguments:\n  COMMAND\n    add       add\n    rm        remove\n", "add rm"},
		{"argparse without subcommands", "usage: t [-h] file {a,b}\n\npositional arguments:\n  file    the file\n  {a,b}   a mode\n", ""},
		{"cobra", `Usage:
  notes [command]

Available Commands:
  add         Add a note
  help        Help about any command
  prune       Remove old notes

Flags:
  -h, --help              help for notes
      --tag stringArray   tags
  -v, --verbose           say more

Use "notes [command] --help" for more information about a command.`, "add prune --tag -v|--verbose"},
		{"clap", `Usage: notes [OPTIONS] <COMMAND>

Commands:
  add   Add a note
  sync
  help  Print this message

Options:
  -v, --verbose...
          Say more

      --db <FILE>
          Possible values:
          - main: the usual one
  -V, --version
          Print version`, "add sync -v|--verbose --db"},
		{"commander", `Usage: notes [options] [command]

Options:
  -V, --version             output the version number
  -c, --cheese [type]       add cheese
  --no-sauce                leave it out

Commands:
  add|a [options] <text...> add a note
  rm <id>                   remove
  help [command]            display help for command`, "add|a rm -c|--cheese --no-sauce"},
		{"yargs", "notes <cmd>\n\nCommands:\n  notes add <text>  add\n  notes list        list\n", "add list"},
		{"a heading about options", "Command Options:\n  -c, --compact   small\n  or  else\n", "-c|--compact"},
		{"a synopsis for each", "usage: notes add TEXT\n       notes [-q] list\n", "add list -q"},
		{"choices in a synopsis", "usage: notes {add|list} [-a]\n", "add list -a"},
		{"operands in a synopsis", "usage: cp source target\n   or: cp source... folder\n", ""},
		{"a list on one line", "usage: notes COMMAND\ncommands: add, list\n", "add list"},
	}
	for _, test := range tests {
		var c Command
		if c.Read(test.help); !c.HasHelp || offered(&c) != test.want {
			t.Errorf("%s: got %q, want %q", test.reason, offered(&c), test.want)
		}
	}
}

func TestOtherOutputIsNoHelp(t *testing.T) {
	for _, text := range []string{"", "tool: cannot open --help\n", "--help\n", "3 lines\n"} {
		var c Command
		if c.Read(text); c.HasHelp {
			t.Errorf("%q was taken for help", text)
		}
	}
}

func TestParse(t *testing.T) {
	var program Command
	program.Read("Commands:\n  cut, c   cut\nOptions:\n  -C DIR   go there\n  -q, --quiet  hush\n  -count int\n")
	program.Subcommands[0].Read("Options:\n  -f, --fields=LIST  fields\n  -s, --only  only\n  --color[=WHEN]  paint\n  -q, --quiet   hush\n")
	if got := offered(program.Subcommands[0]); got != "-f|--fields -s|--only --color" {
		t.Errorf("a flag of the parent is listed again: %s", got)
	}
	tests := []struct{ reason, args, command, uses, withoutFirst string }{
		{"a cluster", "cut -sf2 x", "cut", "--only --fields", "cut -f2 x"},
		{"a cluster that ends in an operand", "c -fs x", "cut", "--fields", "c x"},
		{"an operand after a cluster", "cut -f 2 -sf 3", "cut", "--fields --only --fields", "cut -s"},
		{"an abbreviation", "cut --fie=2", "cut", "--fields", "cut"},
		{"an operand is no subcommand", "-C cut x cut", "", "-C", "x cut"},
		{"an optional operand is joined", "cut --color x", "cut", "--color", "cut x"},
		{"a parent's flag", "cut -q -- -s", "cut", "--quiet", "cut -- -s"},
		{"Go's flags take two dashes", "--count 3 -5 -zq", "", "-count", "-5 -zq"},
	}
	for _, test := range tests {
		call := program.Parse(strings.Fields(test.args))
		var uses []string
		for _, use := range call.Uses {
			uses = append(uses, use.Option.Subject())
		}
		if call.Command.Name() != test.command || strings.Join(uses, " ") != test.uses {
			t.Errorf("%s: got %q with %q", test.reason, call.Command.Name(), uses)
		} else if got := strings.Join(call.Without(call.Uses[0].Option), " "); got != test.withoutFirst {
			t.Errorf("%s: without %s: %q", test.reason, uses[0], got)
		}
	}
}
