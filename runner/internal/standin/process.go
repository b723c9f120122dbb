// Package standin takes the place of a program that a side calls. A script of the program's
// name starts this executable, which hands the call to the runner and does what it answers.
package standin

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/internal/wrapper"
)

// flag makes this executable a stand-in. The script's path follows it, and then the arguments.
const flag = "--be-a-lockstep-command"

// settings is the second line of a script, after "#".
type settings struct{ Socket, Program string }

// Request is a call, as the stand-in got it.
type Request struct {
	// Script is the path that was executed.
	Program, Script, Dir string
	Args, Env            []string
	// SharedStdin is set if the caller passed on its own input, which it may read afterwards.
	SharedStdin bool
}

// Answer is what the stand-in does: it runs Path with Argv before the call's arguments, or
// without a Path it prints and exits.
type Answer struct {
	Path string
	Argv []string
	// StdinBytes is as FileBytes in a wrapper.Watch.
	StdinBytes     int64
	Stdout, Stderr []byte
	Exit           int
}

// Script returns the text of the stand-in for a program. self is an executable that has this package.
func Script(self, socket, program string) (string, error) {
	line, err := json.Marshal(settings{socket, program})
	// A shell drops variables with unusual names, so it is used only where a #! line cannot name self.
	const longestPath = 90
	if len(self) > longestPath || strings.ContainsAny(self, " \t\n") {
		return fmt.Sprintf("#!/bin/sh\n#%s\nexec %s %s \"$0\" \"$@\"\n", line, shell.SingleQuote(self), flag), err
	}
	return fmt.Sprintf("#!%s %s\n#%s\n", self, flag, line), err
}

func init() {
	if len(os.Args) < 3 || os.Args[1] != flag {
		return
	}
	code, err := standIn(os.Args[2], os.Args[3:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "lockstep: %s: %v\n", os.Args[2], err)
		code = 126
	}
	// Not os.Exit, whose hooks would write coverage data into the sandbox.
	syscall.Exit(code)
}

func standIn(script string, args []string) (code int, err error) {
	text, err := os.ReadFile(script)
	if err != nil {
		return 0, err
	}
	var own settings
	_, rest, _ := strings.Cut(string(text), "\n#")
	if err := json.NewDecoder(strings.NewReader(rest)).Decode(&own); err != nil {
		return 0, err
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: own.Socket})
	if err != nil {
		return 0, err
	}
	if _, _, err := conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(0), nil); err != nil {
		return 0, err
	}
	// A caller may have removed its own folder.
	dir, _ := syscall.Getwd()
	if !filepath.IsAbs(script) {
		script = filepath.Join(dir, script)
	}
	in, out := gob.NewDecoder(conn), gob.NewEncoder(conn)
	var answer Answer
	if err := errors.Join(out.Encode(Request{own.Program, script, dir, args, os.Environ(), sharesStdin()}), in.Decode(&answer)); err != nil {
		return 0, fmt.Errorf("no case is running that could answer the call (%w)", err)
	}
	if answer.Path == "" {
		os.Stdout.Write(answer.Stdout)
		os.Stderr.Write(answer.Stderr)
		return answer.Exit, nil
	}
	// What is typed is not compared, and a process in between would pass on Ctrl-C a second time.
	if term.IsTerminal(0) {
		return 0, syscall.Exec(answer.Path, append(answer.Argv, args...), os.Environ())
	}
	// The runner confirms each piece, so it has them all when this process has ended.
	status, err := wrapper.Run(answer.Path, append(answer.Argv, args...), wrapper.Watch{FileBytes: answer.StdinBytes, Stdin: func(piece []byte) {
		if out.Encode(piece) == nil {
			in.Decode(new(bool))
		}
	}})
	if err != nil {
		return 0, err
	}
	return 0, wrapper.ExitAs(status)
}

// sharesStdin is false on a system that does not tell.
func sharesStdin() bool {
	caller := "/proc/" + strconv.Itoa(os.Getppid())
	// Many libraries start one command through "sh -c", and that shell reads nothing afterwards.
	line, _ := os.ReadFile(caller + "/cmdline")
	if words := strings.Split(string(line), "\x00"); len(words) > 2 && strings.HasSuffix(words[0], "sh") && words[1] == "-c" && !strings.ContainsAny(words[2], ";&|\n(`") {
		status, _ := os.ReadFile(caller + "/status")
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(rest, "\n")
		caller = "/proc/" + parent
	}
	own, err := os.Stdin.Stat()
	callers, callerErr := os.Stat(caller + "/fd/0")
	return err == nil && callerErr == nil && os.SameFile(own, callers)
}
