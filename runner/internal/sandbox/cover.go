package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/shell"
)

const (
	// originalsSuffix names the folder that holds viewName.
	originalsSuffix = ".real"
	// viewName is the whole file system without the covers. A program that runs from
	// there finds its libraries and data at their usual relative paths. Outside the
	// namespace it is a link to the root, so that its paths work for scripts too.
	viewName = "root"
)

// Cover makes confined programs run a stand-in when they execute an installed program
// by its path, or through a link to that path. standIns maps each installed path to a
// script, which is copied, and which finds the path that was executed in $0. The covers
// last until Reset or the next Cover. An unconfined box gets none.
//
// A command is a name. So if the installed path is a link to a file with another name, as
// awk is to busybox, that file stays as it is, and so do its other names.
//
// originals maps each installed path, and each of own, to a path with the same base name
// that still runs the program. own are the programs that the caller launches itself.
func (b *Box) Cover(standIns map[string]string, own ...string) (originals map[string]string, err error) {
	originals = map[string]string{}
	for _, path := range slices.AppendSeq(slices.Clone(own), maps.Keys(standIns)) {
		originals[path] = path
	}
	if !b.confined {
		return originals, nil
	}
	var payload encoder
	if len(standIns) > 0 {
		plan, err := planCovers(b.dir+originalsSuffix, standIns, own, originals)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(ignoreExisting(os.Mkdir(plan.dir, 0o755)), ignoreExisting(os.Symlink("/", plan.view()))); err != nil {
			return nil, fmt.Errorf("covering installed programs: %w", err)
		}
		plan.encode(&payload)
	}
	b.setCovers(string(payload))
	if _, err := b.supervisor(false); err != nil {
		b.setCovers("")
		return nil, err
	}
	return originals, nil
}

func ignoreExisting(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// setCovers takes effect before the next confined launch.
func (b *Box) setCovers(payload string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.covers = payload
}

// updateCovers gives a supervisor the box's covers, unless it has them. b.mu is held.
func (b *Box) updateCovers(k *supervisorClient) error {
	if k.covers == b.covers {
		return nil
	}
	// A request that fails leaves no cover.
	k.covers = ""
	if err := k.ask(frameCover, encoder(b.covers)); err != nil {
		return fmt.Errorf("covering installed programs: %w", err)
	}
	k.covers = b.covers
	return nil
}

// coverPlan is the payload of frameCover.
type coverPlan struct {
	dir string
	// scripts has the stand-in's text for each covered path.
	scripts map[string]string
	// links has the target of each link on the way to an original. An absolute one
	// would lead out of the view and back to the cover, so the view gets its own.
	links map[string]string
}

func (p *coverPlan) view() string { return filepath.Join(p.dir, viewName) }

func (p *coverPlan) encode(e *encoder) {
	e.string(p.dir)
	for _, table := range []map[string]string{p.scripts, p.links} {
		e.strings(slices.Sorted(maps.Keys(table)))
		for _, path := range slices.Sorted(maps.Keys(table)) {
			e.string(table[path])
		}
	}
}

func (p *coverPlan) decode(d decoder) {
	p.dir, p.scripts, p.links = d.string(), map[string]string{}, map[string]string{}
	for _, table := range []map[string]string{p.scripts, p.links} {
		for _, path := range d.strings() {
			table[path] = d.string()
		}
	}
}

// planCovers also changes each of originals that would meet a cover.
func planCovers(dir string, standIns map[string]string, own []string, originals map[string]string) (*coverPlan, error) {
	p := &coverPlan{dir: dir, scripts: map[string]string{}, links: map[string]string{}}
	for installed, standIn := range standIns {
		text, err := os.ReadFile(standIn)
		if err != nil {
			return nil, fmt.Errorf("reading the stand-in for %s: %w", installed, err)
		}
		chain, err := linkChain(installed)
		if err != nil {
			return nil, fmt.Errorf("cannot catch calls to %s: %w", installed, err)
		}
		for _, path := range chain {
			if filepath.Base(path) == filepath.Base(installed) {
				p.scripts[path] = string(text)
			}
		}
	}
	if err := p.checkNeeded(standIns, own); err != nil {
		return nil, err
	}
	for program := range originals {
		if p.coverOf(program) == "" {
			continue
		}
		chain, err := linkChain(program)
		if err != nil {
			return nil, err
		}
		originals[program] = p.view() + chain[0]
		for i, target := range chain[1:] {
			p.links[chain[i]] = target
		}
	}
	return p, nil
}

// checkNeeded refuses a cover that would be run in the course of starting a stand-in, a script or a side.
func (p *coverPlan) checkNeeded(standIns map[string]string, own []string) error {
	if path := p.coverOf("/bin/sh"); path != "" {
		return fmt.Errorf("cannot catch calls to %s: lockstep needs that shell for its own scripts; take it out of \"commands\", or run without --confine", path)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, standIn := range standIns {
		if path := cmp.Or(p.coverOf(self), p.coverOf(interpreterOf(standIn))); path != "" {
			return fmt.Errorf("cannot catch calls to %s: it is the program that catches them", path)
		}
	}
	for _, program := range own {
		if path := p.coverOf(interpreterOf(program)); path != "" {
			return fmt.Errorf("cannot catch calls to %s: the #! line of %s needs it; write the side's command as \"%s %[2]s\"", path, program, filepath.Base(path))
		}
	}
	return nil
}

func interpreterOf(script string) string {
	line, _ := shell.FileShebang(script)
	name, _ := shell.Interpreter(line)
	return name
}

// coverOf returns the covered path that executing a path would run, or "".
func (p *coverPlan) coverOf(path string) string {
	chain, _ := linkChain(path)
	for _, path := range chain {
		if _, covered := p.scripts[path]; covered {
			return path
		}
	}
	return ""
}

// linkChain lists the links that lead from an absolute path to a file, and then the
// file. No folder of these paths is a link.
func linkChain(path string) (chain []string, err error) {
	if !filepath.IsAbs(path) {
		return nil, errors.New("the path is not absolute")
	}
	for {
		// Split keeps a "..", whose meaning depends on the links before it.
		dir, name := filepath.Split(path)
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return nil, err
		}
		if path = filepath.Join(dir, name); slices.Contains(chain, path) {
			return nil, unix.ELOOP
		}
		chain = append(chain, path)
		switch info, err := os.Lstat(path); {
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			return chain, nil
		case info.Mode().Type() != fs.ModeSymlink:
			return nil, errors.New("it is not a file")
		}
		if path, err = os.Readlink(path); err != nil {
			return nil, err
		}
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
	}
}
