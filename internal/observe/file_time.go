package observe

import "time"

// The details of a file that are observed only where a rule asks for them.
const (
	DetailTime      = "mtime"
	DetailHardLinks = "hardlinks"
)

// ModifiedNow is the Modified of a file that was written during the run.
const ModifiedNow = "now"

// ClockSlack is how long before a run a time still counts as within it. File times come
// from a coarse clock, and zip keeps them in steps of two seconds.
const ClockSlack = 2*time.Second + 50*time.Millisecond

// FileTime returns a file's time as it is compared, for a run from start to end.
func FileTime(t, start, end time.Time) string {
	if t.After(start.Add(-ClockSlack)) && t.Before(end.Add(ClockSlack)) {
		return ModifiedNow
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// Prepared is what a case's "prepare" left in the sandbox. It is never masked or changed.
type Prepared struct {
	// Files have their exact times, and never ModifiedNow.
	Files []File
	// Places are those of the sandbox in which the files were made, as far as they name them.
	Places []Place
}
