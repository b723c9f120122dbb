package sandbox

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

// HardLink makes name one more name of the file target. Both are named as for Put.
func (b *Box) HardLink(name, target string) error {
	return b.create(name, func(parent int, base string) error {
		err := b.create(target, func(from int, file string) error {
			// Checked first, since the entry in the way is about to be removed.
			if _, err := lstat(from, file); err != nil || path.Clean(name) == path.Clean(target) {
				return errors.New("there is no such file to link to")
			}
			return replacing(parent, base, func() error { return unix.Linkat(from, file, parent, base, 0) })
		})
		if cause := errors.Unwrap(err); cause != nil {
			return fmt.Errorf("%s: %w", target, cause)
		}
		return err
	})
}

// SetTime sets the times of an entry, named as for Put.
func (b *Box) SetTime(name string, t time.Time) error {
	return b.create(name, func(parent int, base string) error {
		at := unix.NsecToTimespec(t.UnixNano())
		return unix.UtimesNanoAt(parent, base, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Restore fills a box that was reset with a snapshot that has exact times and hard links.
func (b *Box) Restore(files []observe.File) error {
	if _, err := b.UseFixtures(nil, false); err != nil {
		return err
	}
	for _, file := range files {
		if err := b.restoreEntry(file); err != nil {
			return err
		}
	}
	if err := b.PinTimes(); err != nil {
		return err
	}
	// A folder gets its mode and time when all in it is done.
	for _, file := range slices.Backward(files) {
		modified, err := time.Parse(time.RFC3339Nano, file.Modified)
		if err == nil {
			err = b.SetTime(file.Path, modified)
		}
		if err == nil && file.Type == observe.Dir {
			err = b.Put(file.Path+"/", nil, &file.Mode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Box) restoreEntry(file observe.File) error {
	switch {
	case file.Path == "." || file.Path == "~":
		return errors.New("the working directory and HOME must stay, and keep their modes")
	case file.HardLink != "":
		return b.HardLink(file.Path, file.HardLink)
	case file.Type == observe.Regular:
		return b.Put(file.Path, file.Content.Bytes.Reader(), &file.Mode)
	case file.Type == observe.Dir:
		return b.Put(file.Path+"/", nil, nil)
	case file.Type == observe.Link:
		return b.Link(file.Path, file.Target)
	}
	return fmt.Errorf(`%s is a %s; make it in "setup"`, strings.TrimPrefix(file.Path, "./"), file.Type)
}
