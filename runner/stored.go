package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/phrase"
)

// Store keeps every run of both sides, so that a case can be judged again without
// them. Package baseline has the implementation. Calls for different cases may overlap.
type Store interface {
	// Begin is called once the sides are built, before any case. It returns what still
	// holds of the earlier run. Under Options.Replay it is given no side that is missing.
	Begin(sides map[string]SideInfo) (StoredRun, error)
	// Load returns the trial's case as it was stored, or nil if it has to run.
	Load(t *Trial) (*StoredCase, error)
	// Start notes that a live case is about to run.
	Start(t *Trial) error
	// Save keeps a case. Its observations are raw, and its texts masked.
	Save(t *Trial, c *StoredCase) error
	// Note keeps the notices of the run so far, and whether it has reached its end.
	Note(notices []Notice, finished bool) error
}

// StoredRun is what a store knows of a run as a whole.
type StoredRun struct {
	// Name is the store's folder.
	Name  string
	Sides map[string]SideInfo
	// Notices came from running the sides. An Exit below 0 fails only a strict run.
	Notices []Notice
	// Changed names what has changed about the sides since.
	Changed []string
}

const (
	noticeStore   = "store"
	noticeResumed = "resumed"
	noticeRebuilt = "rebuilt"
)

// unstoredNotices are about one invocation, or follow from the cases.
var unstoredNotices = []string{
	noticeStore, noticeResumed, noticeRebuilt, noticeUnproven, "side-not-called", "proxy-not-used", "interrupted", "internal", "keep", "pending-cleanup",
}

// storedSide stands for a side that is not launched. The trial answers for it.
type storedSide struct{ info SideInfo }

func (s *storedSide) Info() SideInfo { return s.info }

func (s *storedSide) Observe(context.Context, *Trial) (*Observation, error) {
	return nil, errNotStored
}

func (s *Session) sideInfos() map[string]SideInfo {
	infos := map[string]SideInfo{}
	for role, side := range map[string]Side{roleOracle: s.oracle, roleCandidate: s.candidate} {
		if side != nil {
			infos[role] = side.Info()
		}
	}
	for name, side := range s.candidates {
		delete(infos, roleCandidate)
		infos[candidateKey(name)] = side.Info()
	}
	return infos
}

// beginStore starts the store of a session that runs its sides.
func (s *Session) beginStore() error {
	if s.options.Store == nil {
		return nil
	}
	earlier, err := s.options.Store.Begin(s.sideInfos())
	if len(earlier.Changed) > 0 {
		s.notify(noticeResumed, 0, "every case runs again, since %s changed after %s was stored", phrase.List(earlier.Changed, 5), earlier.Name)
	}
	for _, n := range earlier.Notices {
		// The others are about how that run ended.
		if n.Exit == ifStrict {
			s.notify(n.Kind, n.Exit, "%s", n.Text)
		}
	}
	return err
}

// openReplay is the rest of open for a session that launches nothing. It keeps the
// suite's sides, because their keys decide which cases are live.
func (s *Session) openReplay() error {
	s.resolveSides()
	infos := map[string]SideInfo{}
	for _, side := range s.sides {
		if side.startErr == nil {
			key := side.role
			if s.candidates[side.config.Name] != nil {
				key = candidateKey(side.config.Name)
			}
			infos[key] = side.Info()
		}
		side.startErr = nil
	}
	stored, err := s.options.Store.Begin(infos)
	if err != nil {
		return err
	}
	s.from = stored.Name
	for role, side := range map[string]*Side{roleOracle: &s.oracle, roleCandidate: &s.candidate} {
		if *side != nil {
			*side = &storedSide{stored.Sides[role]}
		}
	}
	for name := range s.candidates {
		s.candidates[name] = &storedSide{stored.Sides[candidateKey(name)]}
	}
	for _, n := range stored.Notices {
		s.notify(n.Kind, n.Exit, "%s", n.Text)
	}
	if len(stored.Changed) > 0 {
		s.notify(noticeRebuilt, ifStrict, "%s changed after %s was stored, and these verdicts are those of the stored run; \"--store %[2]s --resume\" runs the sides again",
			phrase.List(stored.Changed, 5), stored.Name)
	}
	return nil
}

// failStore stops the run, since whatever ran after this would be lost.
func (s *Session) failStore(err error) {
	if err != nil && !s.storeFailed.Swap(true) {
		s.notify(noticeStore, 2, "--store: %v; the run was stopped, and --resume goes on from the cases that are stored", err)
	}
}

// storeNotices passes new notices to the store, so that a kill does not lose them.
func (s *Session) storeNotices(finished bool) {
	s.mu.Lock()
	notices := slices.Clone(s.runNotices)
	s.mu.Unlock()
	for i := range notices {
		notices[i].Text = s.masker.Text(notices[i].Text)
	}
	s.failStore(s.options.Store.Note(notices, finished))
}

func (s *Session) finishStore(report *Report) {
	if s.options.Store == nil || s.options.Replay || s.workers == nil {
		return
	}
	s.storeNotices(!report.Run.Partial && !s.storeFailed.Load())
	if n := int(s.reused.Load()); n > 0 {
		s.notify(noticeResumed, 0, "%s of %d came from the store", phrase.Count(n, "case"), len(report.Cases))
	}
}

// errNotStored says that a verdict needs a run that the stored case lacks.
var errNotStored = errors.New("the stored run lacks it")

func notStored(role string, have int) error {
	return fmt.Errorf("this needs run %d of the %s, and %w; run the case again with --store and --resume", have+1, role, errNotStored)
}
