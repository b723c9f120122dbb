package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/lockstep/lockstep/internal/observe"
)

// keptList names, in each case's folder, everything that lockstep wrote there.
// It is all that a later run may delete.
const keptList = ".lockstep-kept"

// keeper writes one case's folder. It writes through a Root, so that no name that
// a side chose and no link that it left can lead outside.
type keeper struct {
	root  *os.Root
	list  *os.File
	names distinctNames
}

// Keep writes masked copies of each run of the case under Options.Keep, if that
// is set. A failure becomes a notice in the report.
func (t *Trial) Keep(oracle, candidate []*Observation) {
	if t.session.options.Keep == "" || len(oracle)+len(candidate) == 0 {
		return
	}
	if err := t.keep(oracle, candidate); err != nil {
		t.session.notify("keep", 2, "--keep: %v", err)
	}
}

func (t *Trial) keep(oracle, candidate []*Observation) (err error) {
	s := t.session
	if err := os.MkdirAll(s.options.Keep, 0o700); err != nil {
		return err
	}
	// All cases of the suite count, so that a name does not depend on the selection.
	s.keptOnce.Do(func() {
		s.keptNames = distinctNames{}
		for _, c := range s.suite.Cases {
			s.keptNames.add(folderName(s.masker.Text(c.ID)))
		}
	})
	name := s.keptNames.of("", folderName(s.masker.Text(t.c.ID)))
	if path, _ := filepath.Abs(filepath.Join(s.options.Keep, name)); slices.Contains(s.suite.Sources, path) {
		return fmt.Errorf("%s belongs to the suite; choose another folder", path)
	}
	k, err := openKeeper(s.options.Keep, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.list.Close(), k.root.Close()) }()
	for i := range max(len(oracle), len(candidate)) {
		var pair [2]*Observation
		for n, runs := range [][]*Observation{oracle, candidate} {
			if i < len(runs) {
				// The runs are kept after an interrupt too.
				if pair[n], err = t.ReadyToMask(context.Background(), runs[i]); err != nil {
					return err
				}
			}
		}
		// Masked as a pair, two different credentials still read differently.
		if pair[0], pair[1], err = s.masker.MaskPair(t.store, pair[0], pair[1]); err != nil {
			return err
		}
		for n, dir := range []string{roleOracle, roleCandidate} {
			if i > 0 {
				dir += "." + strconv.Itoa(i+1)
			}
			if pair[n] != nil {
				err = k.observation(dir, pair[n], len(t.c.Steps) > 1)
			}
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("in %s, something that lockstep did not write is in the way: %w", k.root.Name(), err)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// distinctNames keeps apart paths that macOS takes for one: those that differ only in
// case or in how accents are composed. The first of them keeps its name.
type distinctNames map[string]string

func foldedName(name string) string { return strings.ToLower(norm.NFC.String(name)) }

func (n distinctNames) add(path string) {
	if key := foldedName(path); n[key] == "" {
		n[key] = path
	}
}

// of returns the path for a name in dir, which is empty or ends in a slash.
func (n distinctNames) of(dir, name string) string {
	if first := n[foldedName(dir+name)]; first == "" || first == dir+name {
		return dir + name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%s-%x", dir, name[:min(len(name), 240)], sum[:4])
}

// place returns the path at which to write a name in dir.
func (k *keeper) place(dir, name string) string {
	k.names.add(dir + "/" + name)
	return k.names.of(dir+"/", name)
}

// folderName turns a text into a readable file name. Different texts get
// different names.
func folderName(text string) string {
	name := strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f || r == '/' {
			return '_'
		}
		return r
	}, text)
	if name == text && len(name) <= 200 && strings.Trim(name, ".") != "" {
		return name
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s-%x", strings.ToValidUTF8(name[:min(len(name), 180)], ""), sum[:4])
}

func openKeeper(dir, name string) (*keeper, error) {
	parent, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := parent.MkdirAll(name, 0o700); err != nil {
		return nil, err
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	old, _ := root.ReadFile(keptList)
	for _, line := range slices.Backward(strings.Split(string(old), "\n")) {
		// A folder to which the user has added something is not empty, and stays.
		if entry, err := strconv.Unquote(line); err == nil {
			_ = root.Remove(entry)
		}
	}
	list, err := root.Create(keptList)
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &keeper{root, list, distinctNames{}}, nil
}

func (k *keeper) wrote(name string) error {
	_, err := fmt.Fprintln(k.list, strconv.Quote(name))
	return err
}

func (k *keeper) mkdir(name string) error {
	if info, err := k.root.Lstat(name); name == "." || err == nil && info.IsDir() {
		return nil
	}
	if err := k.mkdir(path.Dir(name)); err != nil {
		return err
	}
	if err := k.root.Mkdir(name, 0o700); err != nil {
		return err
	}
	return k.wrote(name)
}

func (k *keeper) file(name string, mode fs.FileMode, content io.Reader) error {
	if err := k.mkdir(path.Dir(name)); err != nil {
		return err
	}
	file, err := k.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode|0o600)
	if err != nil {
		return err
	}
	if err = k.wrote(name); err == nil {
		_, err = io.Copy(file, content)
	}
	return errors.Join(err, file.Close())
}

func (k *keeper) text(name, text string) error { return k.file(name, 0, strings.NewReader(text)) }

func (k *keeper) content(name string, c observe.Content) error {
	if c.Data != nil && c.Bytes.Len() == 0 {
		return k.text(name, c.Data.Indented()+"\n")
	}
	return k.file(name, 0, c.Bytes.Reader())
}

func (k *keeper) slot(name string, s observe.Slot) error {
	if s.Text != nil {
		return k.text(name, *s.Text)
	}
	return k.content(name, *s.Content)
}

func (k *keeper) observation(dir string, o *Observation, severalSteps bool) error {
	var errs []error
	for _, step := range o.Steps {
		at := dir
		if severalSteps {
			at = k.place(dir+"/steps", folderName(step.ID))
		}
		errs = append(errs, k.text(at+"/exit", step.Exit.String()+"\n"))
		if step.Response == nil || step.Stdout.Bytes.Len()+step.Stderr.Bytes.Len() > 0 {
			errs = append(errs, k.content(at+"/stdout", step.Stdout), k.content(at+"/stderr", step.Stderr))
		}
		if step.Response != nil {
			errs = append(errs, k.response(at, step.Response))
		}
	}
	for i, r := range o.Traffic {
		at := fmt.Sprintf("%s/traffic/%04d", dir, i+1)
		head := observe.RequestLine(r) + "\n" + fieldLines("query ", r.Query) + fieldLines("", r.Header) + fieldLines("trailer ", r.Trailer)
		if r.Step != "" {
			head += "step: " + r.Step + "\n"
		}
		if r.Fault != "" {
			head += "fault: " + r.Fault + "\n"
		}
		errs = append(errs, k.text(at+".request", head))
		if r.Body.Bytes.Len() > 0 {
			errs = append(errs, k.content(at+".body", r.Body))
		}
	}
	for i, c := range o.Calls {
		at, head := fmt.Sprintf("%s/calls/%04d", dir, i+1), c.Line()+"\n"
		if c.Step != "" {
			head += "step: " + c.Step + "\n"
		}
		errs = append(errs, k.text(at+".call", head), k.content(at+".json", c.Details), k.content(at+".stdin", c.Stdin))
	}
	for s := range observe.Slots(o) {
		switch s.Channel {
		case observe.ChannelExit, observe.ChannelStdout, observe.ChannelStderr, observe.ChannelResponse, observe.ChannelTraffic, observe.ChannelCalls, observe.ChannelFiles:
		default:
			// A channel without a layout of its own gets a file for each slot.
			errs = append(errs, k.slot(k.place(dir+"/"+s.Channel, folderName(observe.JoinWords(s.Step, s.Path()))), s))
		}
	}
	if o.Facts.Log != "" {
		errs = append(errs, k.text(dir+"/log", o.Facts.Log))
	}
	// One cause, such as a full disk, fails many writes, so the first error is enough.
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	return k.tree(dir, o.Files)
}

func statusText(r *observe.Response) string {
	status := strings.TrimSpace(r.Code + " " + r.Message)
	if r.Status != 0 {
		status = strings.TrimSpace(strconv.Itoa(r.Status) + " " + status)
	}
	return status
}

func (k *keeper) response(at string, r *observe.Response) error {
	err := errors.Join(k.text(at+"/response", statusText(r)+"\n"+fieldLines("", r.Header)+fieldLines("trailer ", r.Trailer)), k.content(at+"/body", r.Body))
	if r.Notifications.Data != nil {
		err = errors.Join(err, k.content(at+"/notifications", r.Notifications))
	}
	return err
}

func fieldLines(prefix string, fields []observe.Field) string {
	var b strings.Builder
	for _, field := range fields {
		b.WriteString(prefix + field.Name + ": " + field.Value + "\n")
	}
	return b.String()
}

// tree copies files, folders and links, and lists every entry with its type and
// mode, which the copies do not keep.
func (k *keeper) tree(dir string, files []observe.File) error {
	var listing strings.Builder
	for _, file := range files {
		fmt.Fprintf(&listing, "%-9s %04o %q", file.Type, file.Mode, file.Path)
		if file.Type == observe.Link {
			fmt.Fprintf(&listing, " -> %q", file.Target)
		}
		if file.HardLink != "" {
			fmt.Fprintf(&listing, " = %q", file.HardLink)
		}
		listing.WriteString(strings.TrimRight(" "+file.Modified, " ") + "\n")

		at, rest := dir+"/files", strings.TrimPrefix(file.Path, "./")
		if inHome, ok := strings.CutPrefix(file.Path, "~/"); ok {
			at, rest = dir+"/home", inHome
		}
		if file.Path == "." || file.Path == "~" {
			continue
		}
		for part := range strings.SplitSeq(rest, "/") {
			// A mask's label can make a name too long.
			if len(part) > 255 {
				part = folderName(part)
			}
			at = k.place(at, part)
		}
		if err := k.entry(at, file); err != nil {
			return err
		}
	}
	if len(files) == 0 {
		return nil
	}
	return k.text(dir+"/files.txt", listing.String())
}

func (k *keeper) entry(name string, file observe.File) error {
	switch file.Type {
	case observe.Dir:
		return k.mkdir(name)
	case observe.Regular:
		return k.file(name, fs.FileMode(file.Mode&0o755), file.Content.Bytes.Reader())
	case observe.Link:
		if err := k.mkdir(path.Dir(name)); err != nil {
			return err
		}
		if err := k.root.Symlink(file.Target, name); err != nil {
			return err
		}
		return k.wrote(name)
	}
	return nil
}
