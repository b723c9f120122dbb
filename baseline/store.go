package baseline

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/runner"
)

// store is a stored run: a folder with a manifest, a journal of cases and their blobs.
// It implements [runner.Store].
type store struct {
	dir   string
	suite *cases.Suite
	// options are those of this run, with what it takes over from the stored one.
	options runner.Options
	resume  bool
	journal journal
	blobs   blobFolder
	// opened is before the sides were built, and begun after.
	opened, begun time.Time

	mu       sync.Mutex
	manifest manifest
	// hasDependencies is set once the manifest has those of the sides.
	hasDependencies bool
}

// manifest says what a stored run is of.
type manifest struct {
	Version  int    `json:"version"`
	Lockstep string `json:"lockstep"`
	// Suite is the way from the store to the suite's file.
	Suite   string `json:"suite"`
	Command string `json:"command"`
	// Setup names the sides as they are described here. Each case has the one that it ran under.
	Setup string                  `json:"setup"`
	Sides map[string]manifestSide `json:"sides"`
	// Dependencies are those of the sides.
	Dependencies map[string]string `json:"dependencies,omitempty"`

	Sanity    bool          `json:"sanity,omitempty"`
	Confine   bool          `json:"confine,omitempty"`
	AllowLive bool          `json:"allow_live,omitempty"`
	Repeat    int           `json:"repeat,omitempty"`
	Recheck   *int          `json:"recheck,omitempty"`
	Timeout   time.Duration `json:"timeout_ns,omitempty"`

	Notices []runner.Notice `json:"notices,omitempty"`
	// Bytes is the size of the journal, and is set only once the run has reached its end.
	Bytes *int64 `json:"bytes,omitempty"`
}

type manifestSide struct {
	runner.SideInfo
	// Keys is the digest of how the suite, or a flag, describes the side.
	Keys string `json:"keys"`
	// Replaced is set if a flag gave the side's target.
	Replaced bool `json:"replaced,omitempty"`
}

// Storing says how [CreateStore] and [OpenStore] use a folder.
type Storing struct {
	Dir string
	// Resume keeps the cases that the folder has.
	Resume bool
	// Replaced lists the roles whose side a flag has given.
	Replaced []string
}

func newStore(suite *cases.Suite, dir string) *store {
	return &store{dir: dir, suite: suite, blobs: blobFolder{dir: filepath.Join(dir, blobsName)}, opened: time.Now()}
}

// CreateStore sets the options to store a run in a folder. That must be new, empty or
// a stored run of the suite, which is replaced only when the first case is about to run.
func CreateStore(suite *cases.Suite, options *runner.Options, how Storing) error {
	s := newStore(suite, how.Dir)
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s cannot hold a stored run: %w; name a folder", s.dir, errors.Unwrap(err))
	}
	isManifest := func(e fs.DirEntry) bool { return e.Name() == manifestName }
	exists := slices.ContainsFunc(entries, isManifest)
	// A kill may have left the file that would have become the manifest.
	if !exists && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !strings.HasSuffix(e.Name(), ".lockstep-tmp") }) {
		return fmt.Errorf("%s is not a stored run, and holds other files; name a new or empty folder", s.dir)
	}
	if exists {
		// Only a run that resumes needs the earlier one to be sound.
		err := s.readManifest()
		if _, corrupt := errors.AsType[corruptError](err); err != nil && (how.Resume || !corrupt) {
			return err
		}
		if err := s.openJournal(os.O_RDWR|os.O_CREATE, syscall.LOCK_EX); err != nil {
			return err
		}
	}
	if s.resume = how.Resume && exists; s.resume {
		if err := s.readJournal(); err != nil {
			return err
		}
	}
	s.options = *options
	options.Store = &recorder{s, how.Replaced}
	return nil
}

// OpenStore sets the options to judge a stored run again. What they leave open, such
// as --repeat or a side that a flag gave, is taken from that run.
func OpenStore(suite *cases.Suite, options *runner.Options, how Storing) error {
	s := newStore(suite, how.Dir)
	if err := s.readManifest(); err != nil {
		return err
	}
	m := &s.manifest
	if m.Bytes == nil {
		return fmt.Errorf("the stored run in %s is partial: it did not reach its end; finish it with \"lockstep %s --store %[1]s --resume\"", s.dir, m.Command)
	}
	if err := s.openJournal(os.O_RDONLY, syscall.LOCK_SH); err != nil {
		return s.corrupt(err)
	}
	if err := s.readJournal(); err != nil {
		return err
	}
	if _, compared := m.Sides["oracle"]; !compared && (options.Command == "accept" || options.Command == "show") {
		options.Check, options.Repeat = true, true
	} else if !compared && !options.Check {
		return fmt.Errorf("%s was stored by \"lockstep check\", and has no oracle; judge it with \"lockstep check --from %[1]s\"", s.dir)
	}
	for flag, lacked := range map[string]bool{
		"--sanity": options.Sanity && !m.Sanity, "--confine": options.Confine && !m.Confine, "--allow-live": options.AllowLive && !m.AllowLive,
	} {
		if lacked {
			return fmt.Errorf("%s was stored without %s, and --from launches no side", s.dir, flag)
		}
	}
	options.Repeat = options.Repeat || options.Command == "show" && m.Command == "gate"
	options.Sanity, options.Confine, options.AllowLive = m.Sanity, m.Confine, m.AllowLive
	options.Runs, options.Recheck, options.Timeout = cmp.Or(options.Runs, m.Repeat), cmp.Or(options.Recheck, m.Recheck), cmp.Or(options.Timeout, m.Timeout)
	s.options = *options
	if err := s.checkSides(how.Replaced); err != nil {
		return err
	}
	options.Store, options.Replay = &player{s}, true
	return nil
}

// StoredSuite returns the path of the suite whose run is stored in dir.
func StoredSuite(dir string) (string, error) {
	s := newStore(nil, dir)
	err := s.readManifest()
	return shown(s.suitePath()), err
}

// resolved makes a path absolute and follows its links, as far as it can.
func resolved(path string) string {
	path, _ = filepath.Abs(path)
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

func (s *store) suitePath() string { return filepath.Join(resolved(s.dir), s.manifest.Suite) }

func (s *store) ownSuitePath() string {
	return filepath.Join(resolved(s.suite.Dir), suiteName(s.suite))
}

type corruptError struct{ error }

func (s *store) corrupt(cause error) error {
	return corruptError{fmt.Errorf("the stored run in %s is corrupt: %v; store it again, without --resume", s.dir, cause)}
}

func (s *store) readManifest() error {
	data, err := os.ReadFile(filepath.Join(s.dir, manifestName))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s is not a stored run: it has no %s; make one with \"lockstep run --store DIR\"", s.dir, manifestName)
	} else if err != nil {
		return err
	}
	var top struct{ Version int }
	if json.Unmarshal(data, &top) == nil && top.Version > recordVersion {
		return newerError("the stored run in "+s.dir, top.Version, recordVersion)
	}
	m := &s.manifest
	if err := unmarshal(data, m); err != nil {
		return s.corrupt(fmt.Errorf("%s: %w", manifestName, err))
	}
	if len(m.Sides) == 0 || m.Version != recordVersion || m.Setup == "" || m.Suite == "" {
		return s.corrupt(errors.New(manifestName + ` lacks its "version", "suite", "setup" or "sides"`))
	}
	if s.suite == nil {
		return nil
	}
	// A path that leads nowhere may be this suite as another machine named it.
	_, err = os.Stat(s.suitePath())
	if filepath.Base(m.Suite) != suiteName(s.suite) || err == nil && s.suitePath() != s.ownSuitePath() && !s.isCopyOfSuite() {
		return s.otherSuite()
	}
	return nil
}

// isCopyOfSuite reports whether the stored run's suite has the content of this one.
func (s *store) isCopyOfSuite() bool {
	other, err := cases.Load(s.suitePath())
	return err == nil && other.Digest == s.suite.Digest
}

func (s *store) otherSuite() error {
	return fmt.Errorf("%s holds a run of another suite (%s); name that suite, or another folder", s.dir, shown(s.suitePath()))
}

// openJournal also locks the store until the process ends.
func (s *store) openJournal(mode, lock int) (err error) {
	if s.journal.file, err = os.OpenFile(filepath.Join(s.dir, journalName), mode, 0o666); err != nil {
		return err
	}
	if syscall.Flock(int(s.journal.file.Fd()), lock|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		return fmt.Errorf("%s is in use by another lockstep; wait for it, or name another folder", s.dir)
	}
	return nil
}

func (s *store) readJournal() error {
	if err := s.journal.scan(); err != nil {
		return s.corrupt(err)
	}
	if whole := s.manifest.Bytes; whole != nil && *whole != s.journal.size {
		return s.corrupt(fmt.Errorf("%s has %d bytes of cases, and had %d", journalName, s.journal.size, *whole))
	}
	for id := range reportedIDs(s.suite) {
		if _, stored := s.journal.lines[id]; stored {
			return nil
		}
	}
	if len(s.journal.lines) > 0 && s.suitePath() != s.ownSuitePath() {
		return s.otherSuite()
	}
	return nil
}

func (s *store) writeManifest() error {
	data, err := marshal(s.manifest, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(s.dir, manifestName), append(data, '\n'))
}

// origin returns the key of the suite that describes the side in a role.
func (s *store) origin(role string) (string, *cases.Side) {
	if role == "oracle" || s.options.Sanity {
		return "oracle", &s.suite.Oracle
	}
	for i, side := range s.suite.Candidates {
		if role == "candidate:"+side.Name {
			return role, &s.suite.Candidates[i]
		}
	}
	return "candidate", &s.suite.Candidate
}

// checkSides refuses to judge the stored sides in the place of others.
func (s *store) checkSides(replaced []string) error {
	for _, role := range slices.Sorted(maps.Keys(s.manifest.Sides)) {
		stored := s.manifest.Sides[role]
		origin, side := s.origin(role)
		if role == "oracle" && s.options.Check {
			continue
		}
		if stored.Replaced && !slices.Contains(replaced, origin) {
			if err := s.suite.SetSide(origin, strings.Replace(stored.Target, "<credential>@", "", 1)); err != nil {
				return s.corrupt(err)
			}
			// The target is masked, and only says what kind of side this was.
			if keys, err := s.suite.SideDigest(*side); err == nil && sameKeys(keys, stored.Keys) {
				continue
			}
		}
		if keys, err := s.suite.SideDigest(*side); err != nil || keys != stored.Keys {
			return cmp.Or(err, fmt.Errorf("the %s is not the one that is stored in %s (%s), or its keys have changed; run it with \"--store %[2]s --resume\"", role, s.dir, stored.Target))
		}
	}
	names := changed(s.suite, s.manifest.Dependencies)
	if names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "variable ") }); len(names) > 0 {
		return fmt.Errorf("the sides had another %s when %s was stored; set it as it was, or run them with \"--store %[2]s --resume\"", some(names), s.dir)
	}
	return nil
}

// sameKeys compares two digests of sides, but not their targets.
func sameKeys(a, b string) bool {
	_, a, _ = strings.Cut(a, "-")
	_, b, _ = strings.Cut(b, "-")
	return a == b
}

// earlierRun describes the stored run, and what has changed about the sides since.
func (s *store) earlierRun(today map[string]runner.SideInfo) runner.StoredRun {
	run := runner.StoredRun{Name: s.dir, Sides: map[string]runner.SideInfo{}, Notices: s.manifest.Notices}
	for _, role := range slices.Sorted(maps.Keys(s.manifest.Sides)) {
		stored := s.manifest.Sides[role]
		run.Sides[role] = stored.SideInfo
		if now, has := today[role]; has && (now.Digest != stored.Digest || !maps.Equal(now.Artifacts, stored.Artifacts)) {
			run.Changed = append(run.Changed, "the "+role)
		}
	}
	for _, name := range changed(s.suite, s.manifest.Dependencies) {
		run.Changed = append(run.Changed, "the "+name)
	}
	return run
}

// recorder is a store that is being written.
type recorder struct {
	*store
	replaced []string
}

// Begin replaces the manifest. The cases stay only for a run that resumes.
func (r *recorder) Begin(sides map[string]runner.SideInfo) (earlier runner.StoredRun, err error) {
	o := &r.options
	next := manifest{
		Version: recordVersion, Lockstep: runner.Version(), Command: o.Command, Setup: rand.Text()[:12], Sides: map[string]manifestSide{},
		Sanity: o.Sanity, Confine: o.Confine, AllowLive: o.AllowLive, Repeat: o.Runs, Recheck: o.Recheck, Timeout: o.Timeout,
	}
	for role, info := range sides {
		origin, side := r.origin(role)
		keys, err := r.suite.SideDigest(*side)
		if err != nil {
			return earlier, err
		}
		next.Sides[role] = manifestSide{info, keys, slices.Contains(r.replaced, origin)}
	}
	if r.resume {
		earlier = r.earlierRun(sides)
		if earlier.Changed = slices.Compact(slices.Sorted(slices.Values(append(earlier.Changed, otherSetup(r.manifest, next)...)))); len(earlier.Changed) > 0 {
			earlier.Notices = nil
		} else {
			next.Setup, next.Dependencies, next.Notices = r.manifest.Setup, r.manifest.Dependencies, r.manifest.Notices
			r.hasDependencies = next.Dependencies != nil
		}
	}
	r.manifest, r.begun = next, time.Now()
	if err := r.create(); err != nil {
		return earlier, fmt.Errorf("--store: %w", err)
	}
	return earlier, nil
}

// otherSetup names what two runs did not have in common.
func otherSetup(a, b manifest) (names []string) {
	for _, role := range slices.Concat(slices.Collect(maps.Keys(a.Sides)), slices.Collect(maps.Keys(b.Sides))) {
		if a.Sides[role].Keys != b.Sides[role].Keys {
			names = append(names, "the "+role)
		}
	}
	if a.Confine != b.Confine {
		names = append(names, "--confine")
	}
	return names
}

// create writes the manifest first, so that whatever a kill leaves is known as a store.
func (r *recorder) create() (err error) {
	if err := os.MkdirAll(r.dir, 0o777); err != nil {
		return err
	}
	if r.manifest.Suite, err = filepath.Rel(resolved(r.dir), r.ownSuitePath()); err != nil {
		return err
	}
	if err := r.writeManifest(); err != nil {
		return err
	}
	if r.journal.file == nil {
		if err := r.openJournal(os.O_RDWR|os.O_CREATE, syscall.LOCK_EX); err != nil {
			return err
		}
	}
	if !r.resume {
		r.journal.lines = map[string]span{}
		removeUnusedBlobs(r.blobs.dir, nil)
	}
	return r.journal.file.Truncate(r.journal.size)
}

// noteDependencies waits for the first case, so that a file which a side writes is
// known to be no input.
func (r *recorder) noteDependencies() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hasDependencies {
		return nil
	}
	names := r.suite.SideDependencies()
	for _, tag := range []string{r.suite.Oracle.Frozen, r.suite.Candidate.Frozen} {
		if tag != "" {
			names = append(names, "file "+filepath.Join(frozenName, tag, suiteName(r.suite)+".json"))
		}
	}
	r.manifest.Dependencies, r.hasDependencies = r.suite.DependencyDigests(names, r.begun), true
	return r.writeManifest()
}

func (r *recorder) Note(notices []runner.Notice, finished bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !finished && len(notices) <= len(r.manifest.Notices) {
		return nil
	}
	if r.manifest.Notices = notices; finished {
		if err := r.journal.file.Sync(); err != nil {
			return err
		}
		r.manifest.Bytes = &r.journal.size
	}
	return r.writeManifest()
}

// player is a store that is only read.
type player struct{ *store }

var errReadOnly = errors.New("a run that is judged again cannot be stored")

func (p *player) Begin(sides map[string]runner.SideInfo) (runner.StoredRun, error) {
	return p.earlierRun(sides), nil
}

func (*player) Start(*runner.Trial) error                    { return errReadOnly }
func (*player) Save(*runner.Trial, *runner.StoredCase) error { return errReadOnly }
func (*player) Note([]runner.Notice, bool) error             { return errReadOnly }
