package record

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/operand"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/wrapper"
)

const (
	// shimFlag makes this executable act as the program. The shim's folder follows it.
	shimFlag = "--record-shim"

	shimMisses = "recorded through a shim on PATH, which misses calls by path or with PATH reset, files that no argument names, " +
		"what is typed at a terminal, and use of the network or of other folders"
)

// shimSettings is what a shim reads from its folder.
type shimSettings struct {
	Surroundings *surroundings
	Program      *program
}

func init() {
	if len(os.Args) > 2 && os.Args[1] == shimFlag {
		if err := actAsProgram(os.Args[2], os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, "lockstep:", err)
		}
		os.Exit(126)
	}
}

// runWithShims runs the tests with a script on PATH for each program.
func (r *recorder) runWithShims(ctx context.Context) (status syscall.WaitStatus, err error) {
	self, err := os.Executable()
	if err != nil {
		return status, err
	}
	spool, err := os.MkdirTemp("", "lockstep-record-")
	if err != nil {
		return status, err
	}
	defer os.RemoveAll(spool)
	path := os.Getenv("PATH")
	for i, p := range r.programs {
		dir := filepath.Join(spool, strconv.Itoa(i))
		script := "#!/bin/sh\nexec " + shell.Join([]string{self, shimFlag, dir}, shell.SingleQuote) + ` "$@"` + "\n"
		if err := errors.Join(os.MkdirAll(dir+"/bin", 0o700), os.WriteFile(dir+"/bin/"+p.Name, []byte(script), 0o700),
			writeGob(dir+"/settings", shimSettings{r.surroundings, p})); err != nil {
			return status, err
		}
		path = dir + "/bin:" + path
	}
	restore := setVariables(map[string]string{"PATH": path})
	cmd := r.command()
	err = cmd.Start()
	if restore(); err != nil {
		return status, err
	}
	// Ctrl-C reaches the command by itself, but a signal to this process alone does not.
	defer context.AfterFunc(ctx, func() {
		time.Sleep(500 * time.Millisecond)
		cmd.Process.Signal(syscall.SIGTERM)
	})()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return status, err
	}
	for i, p := range r.programs {
		dir := filepath.Join(spool, strconv.Itoa(i))
		files, err := os.ReadDir(dir)
		if err != nil {
			return status, err
		}
		for _, file := range files {
			if filepath.Ext(file.Name()) != ".call" {
				continue
			}
			var saved call
			if err := readGob(filepath.Join(dir, file.Name()), &saved); err != nil {
				return status, err
			}
			p.calls = append(p.calls, r.restore(p, &saved))
		}
	}
	return cmd.ProcessState.Sys().(syscall.WaitStatus), nil
}

// restore fills in what a call that a shim saved does not carry.
func (r *recorder) restore(p *program, c *call) *call {
	c.surroundings, c.program, c.byPath = r.surroundings, p, map[string]*entry{}
	c.Stdin = r.intern([]byte(c.Stdin))
	c.findNamed()
	for _, e := range c.Entries {
		c.byPath[e.Path], e.Content = e, r.intern([]byte(e.Content))
	}
	return c
}

func writeGob[T any](path string, value T) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(value), file.Close(), os.Rename(file.Name(), path))
}

func readGob[T any](path string, into *T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return gob.NewDecoder(file).Decode(into)
}

// actAsProgram runs the real program, saves the call in dir, and ends as the program
// did. It returns only an error.
func actAsProgram(dir string, args []string) error {
	var settings shimSettings
	if err := readGob(dir+"/settings", &settings); err != nil {
		return err
	}
	// The program must find itself on PATH, and not the shim.
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(entry string) bool { return entry == dir+"/bin" })
	os.Setenv("PATH", strings.Join(path, ":"))
	cwd, _ := os.Getwd()
	p := settings.Program
	c := settings.Surroundings.newCall(p, args, os.Environ(), project.RealPath(cwd), func(fd int) string { return "/dev/fd/" + strconv.Itoa(fd) })
	c.TTY.Stdin, c.TTY.Stdout, c.TTY.Stderr, c.streams = term.IsTerminal(0), term.IsTerminal(1), term.IsTerminal(2), nil
	c.useNamed()

	input := &stream{name: "stdin", into: &c.Stdin}
	status, err := wrapper.Run(p.Path, append([]string{p.Name}, args...), wrapper.Watch{
		Stdin: func(piece []byte) { c.received(input, piece) }, Signal: c.Signal, FileBytes: c.MaxFile,
	})
	if err != nil {
		return err
	}
	c.streams = append(c.streams, input)
	c.onEnd = func() {
		err = writeGob(fmt.Sprintf("%s/%d-%d.call", dir, c.Started.UnixNano(), os.Getpid()), c)
	}
	if c.End(status); err != nil && !errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintln(os.Stderr, "lockstep: a call was not recorded:", err)
	}
	return wrapper.ExitAs(status)
}

// useNamed takes the files and folders that the arguments name for the call's inputs.
func (c *call) useNamed() {
	for _, arg := range c.Args {
		for _, word := range operand.Words(arg) {
			named := resolve(c.Dir, word)
			if descriptorPath().MatchString(named) {
				c.Incomplete = "the shim cannot record " + named
			}
			operand.Walk(c.Dir, word, func(path, spelled string) bool {
				c.Access(trace.Access{Path: path, Spelled: spelled, Use: trace.Read})
				return c.Incomplete == "" && !c.isSystem(named)
			})
		}
	}
	if len(c.streams) > 0 {
		c.Incomplete = "the shim cannot record the FIFO " + c.streams[0].name
	}
}
