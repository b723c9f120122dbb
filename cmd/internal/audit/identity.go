package audit

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/runner"
)

// An identity is what belongs to the oracle alone. Its fields pass to a probe.
type identity struct {
	Files []ownFile
	// Host is that of a url side, which has the Addresses.
	Host      string
	Addresses []netip.AddrPort
}

type ownFile struct {
	Path string
	Size int64
}

func (id *identity) isEmpty() bool { return len(id.Files)+len(id.Addresses) == 0 }

// identify finds the oracle's files or addresses. An interpreter, and a launcher such
// as env, belong to no side.
func identify(ctx context.Context, suite *cases.Suite, oracle runner.Program, target string) (id identity) {
	if u, err := url.Parse(target); err == nil && suite.Oracle.URL != "" {
		port, _ := net.LookupPort("tcp", cmp.Or(u.Port(), u.Scheme))
		ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", u.Hostname())
		for _, ip := range ips {
			id.Host, id.Addresses = u.Host, append(id.Addresses, netip.AddrPortFrom(ip, uint16(port)))
		}
	}
	paths := oracle.Scripts
	if !oracle.Interpreted && oracle.Executable != "" {
		paths = []string{launched(oracle)}
	}
	for _, path := range suite.Oracle.Artifacts {
		if !slices.Contains(suite.Candidate.Artifacts, path) {
			paths = append(paths, path)
		}
	}
	for _, root := range paths {
		// A link to a folder is entered only with a slash after it.
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			root += "/"
		}
		filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				id.Files = append(id.Files, ownFile{path, info.Size()})
			}
			return nil
		})
	}
	return id
}

// launched returns the program that a command runs, after any launcher, or "".
func launched(p runner.Program) string {
	if !shell.IsLauncher(filepath.Base(p.Executable)) || len(p.Words) == 1 {
		// A shell with only -c runs what each case says, and is then the program under test.
		return p.Executable
	}
	for _, word := range p.Words[1:] {
		if path, err := exec.LookPath(word); err == nil && !shell.IsLauncher(filepath.Base(path)) {
			return path
		}
	}
	return p.Executable
}

// match returns the oracle's file that path is, or is a copy of, and says how it is used.
func (id *identity) match(path string, executed bool) (original, how string) {
	// Python reads a module from its cache, and only looks at the source.
	if dir, name := filepath.Split(path); filepath.Base(dir) == "__pycache__" {
		module, _, _ := strings.Cut(name, ".")
		path = filepath.Join(dir, "..", module+".py")
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "", ""
	}
	if how = "reads "; executed {
		how = "runs "
	}
	for _, own := range id.Files {
		// On BusyBox the shell is the same file as every tool.
		if own.Size != info.Size() || runner.IsInterpreter(path) && !runner.IsInterpreter(own.Path) && filepath.Dir(path) == "/bin" {
			continue
		}
		theirs, err := os.Stat(own.Path)
		switch {
		case err != nil:
		case os.SameFile(info, theirs) && filepath.Base(path) == filepath.Base(own.Path):
			return own.Path, how + "it"
		case os.SameFile(info, theirs):
			return own.Path, how + "it as " + filepath.Base(path)
		case sameContent(path, own.Path):
			return own.Path, how + "a copy of it, " + path
		}
	}
	return "", ""
}

func sameContent(a, b string) bool {
	x, errX := os.ReadFile(a)
	y, errY := os.ReadFile(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

// hasAddress takes every name of this machine's loopback for one.
func (id *identity) hasAddress(address string) bool {
	reached, err := netip.ParseAddrPort(address)
	isLocal := func(a netip.AddrPort) bool { return a.Addr().Unmap().IsLoopback() || a.Addr().Unmap().IsUnspecified() }
	return err == nil && slices.ContainsFunc(id.Addresses, func(own netip.AddrPort) bool {
		return own.Port() == reached.Port() && (own.Addr().Unmap() == reached.Addr().Unmap() || isLocal(own) && isLocal(reached))
	})
}
