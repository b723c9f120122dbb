package project

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
)

// OwnFiles returns what no output may replace, the suite's own file first.
func OwnFiles(suite *cases.Suite) []string {
	files := slices.Concat(suite.Sources, SideFiles(suite))
	if suite.Path == "" {
		return files
	}
	return slices.Concat(files, baseline.Paths(suite), []string{suite.NoisePath()})
}

// SideFiles returns the files that the sides' commands name.
func SideFiles(suite *cases.Suite) []string {
	var files []string
	for _, side := range suite.Sides() {
		for i, word := range slices.Concat(side.Command, side.Serve) {
			if i == 0 && !filepath.IsAbs(word) {
				word, _ = exec.LookPath(word)
			}
			if info, err := os.Stat(word); filepath.IsAbs(word) && err == nil && info.Mode().IsRegular() {
				files = append(files, word)
			}
		}
	}
	return files
}

// reportExtensions are those of the files that a report may replace.
var reportExtensions = []string{"", ".json", ".jsonl", ".ndjson", ".xml", ".junit", ".tap", ".md", ".markdown", ".html", ".htm", ".txt", ".log", ".out", ".tmp"}

// RefuseReport is RefuseOverwrite for a report. A report needs no --force, so
// this also refuses a file that looks like the user's own work, as in the mistake
// "lockstep run --json other.yaml".
func RefuseReport(path string, protected []string) error {
	if err := RefuseOverwrite(path, protected, true); err != nil {
		return err
	}
	head := nonReportHead(path)
	if head == nil {
		return nil
	}
	refusal := func(why string) error {
		return fmt.Errorf("%s exists and %s; choose another name, or remove it first", path, why)
	}
	if bytes.HasPrefix(head, []byte("#!")) || bytes.IndexByte(head, 0) >= 0 || !slices.Contains(reportExtensions, strings.ToLower(filepath.Ext(path))) {
		return refusal("is not a report")
	}
	if suite, err := cases.Load(path); err == nil && len(suite.Cases) > 0 {
		return refusal("holds cases")
	}
	// lockstep cannot know which files a script reads, so it looks for the name in the script.
	named, err := regexp.Compile(`(^|[^\w.-])` + regexp.QuoteMeta(filepath.Base(path)) + `($|[^\w.-])`)
	if err != nil || filepath.Ext(path) == "" {
		return nil
	}
	for _, own := range protected {
		if text := readHead(own, 8<<20); bytes.IndexByte(text, 0) < 0 && named.Match(text) {
			return refusal("is named in " + own)
		}
	}
	return nil
}

// nonReportHead returns the start of a file that holds something other than a report.
func nonReportHead(path string) []byte {
	// A descriptor looks like a regular file when the caller has redirected it.
	if strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") {
		return nil
	}
	if head := readHead(path, 4<<10); len(head) > 0 && !isReport(head) {
		return head
	}
	return nil
}

// BackUpNonReport copies a file that a report is about to replace, if it is not a
// report itself, and returns the copy's name. No rule can tell a stale result of
// some other tool from the user's README.md.
func BackUpNonReport(path string) (string, error) {
	if nonReportHead(path) == nil {
		return "", nil
	}
	old, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer old.Close()
	info, err := old.Stat()
	if err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s.~%d~", path, n)
		kept, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		_, err = io.Copy(kept, old)
		return name, errors.Join(err, kept.Close())
	}
}

// RefuseSave is RefuseOverwrite for a file to which a case is appended. Any file
// of nothing but comments would load as an empty suite.
func RefuseSave(path string, protected []string) error {
	if err := RefuseOverwrite(path, protected, true); err != nil {
		return err
	}
	if len(readHead(path, 1)) == 0 || slices.Contains([]string{".yaml", ".yml", ".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(path))) {
		return nil
	}
	if suite, err := cases.Load(path); err != nil || len(suite.Cases) == 0 {
		return fmt.Errorf("%s exists and holds no cases; name a .yaml, .json or .jsonl file", path)
	}
	return nil
}

// readHead returns the start of a regular file, and nothing of anything else.
func readHead(path string, most int64) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, most))
	return head
}

// isReport reports whether a file starts as one that an output flag writes.
func isReport(head []byte) bool {
	return regexp.MustCompile(`^(\{\s*"version": ?1,\s*("run"|"run_id"|"cases":\[\{"id":".*?","file")|TAP version 13\n1\.\.|## lockstep [a-z]+: [a-z ]+\n\n\d+ cases?|<\?xml.*\s*<testsuites name="lockstep"|(?s:<!doctype html>.*href="data:,">\s*<title>lockstep))`).Match(head)
}

// PrepareKeep makes the folder of --keep, unless that would change the suite.
func PrepareKeep(dir string, protected []string) error {
	entries, _ := os.ReadDir(dir)
	foreign := func(entry fs.DirEntry) bool {
		_, err := os.Stat(filepath.Join(dir, entry.Name(), ".lockstep-kept"))
		return err != nil
	}
	if !slices.ContainsFunc(entries, foreign) {
		protected = withoutSuiteFolders(protected)
	}
	if own := ProtectedBy(dir, protected); own != "" {
		return fmt.Errorf("%s would change %s, which belongs to the suite; choose another folder", dir, own)
	}
	return os.MkdirAll(dir, 0o700)
}

// withoutSuiteFolders drops the folders in which the suite itself lies, as with
// "fixtures: .". If they stayed protected, no output could be written beside the suite.
func withoutSuiteFolders(protected []string) []string {
	return slices.DeleteFunc(slices.Clone(protected), func(own string) bool {
		info, err := os.Stat(own)
		return err == nil && info.IsDir() && ProtectedBy(protected[0], []string{own}) != ""
	})
}

// RefuseOverwrite returns an error unless a file can be written at path. A
// protected file, or one in a protected folder, is never replaced; any other
// only with force.
func RefuseOverwrite(path string, protected []string, force bool) error {
	if path == "" {
		return errors.New("the file's name is empty")
	}
	info, err := os.Stat(path)
	if err != nil || isReport(readHead(path, 4<<10)) {
		protected = withoutSuiteFolders(protected)
	}
	if own := ProtectedBy(path, protected); own != "" {
		return fmt.Errorf("%s would replace or change %s, which belongs to the suite; choose another name", path, own)
	}
	switch {
	case err == nil && info.IsDir():
		return fmt.Errorf("%s is a folder; name a file", path)
	case err == nil && !info.Mode().IsRegular():
		return nil
	case err == nil && !force:
		return fmt.Errorf("%s exists; choose another name, or replace it with --force", path)
	case err == nil:
		if err := unix.Access(path, unix.W_OK); err != nil {
			return fmt.Errorf("%s cannot be written: %w", path, err)
		}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// Permission bits give the wrong answer on a read-only mount and for root, so try it.
	dir := filepath.Dir(RealPath(path))
	probe, err := os.CreateTemp(dir, ".lockstep-probe-")
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s cannot be written: the folder %s does not exist or takes no files", path, filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// ProtectedBy returns the entry of protected that path is, or lies in.
func ProtectedBy(path string, protected []string) string {
	target := RealPath(path)
	info, _ := os.Stat(path)
	for _, own := range protected {
		real := RealPath(own)
		if target == real || strings.HasPrefix(target, real+string(filepath.Separator)) {
			return own
		}
		if info != nil {
			if other, err := os.Stat(own); err == nil && os.SameFile(info, other) {
				return own
			}
		}
	}
	return ""
}

// RealPath resolves the links in as much of a path as exists.
func RealPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	} else if dir, name := filepath.Split(strings.TrimRight(path, "/")); dir != "" {
		return filepath.Join(RealPath(dir), name)
	}
	if filepath.IsAbs(path) {
		return path
	}
	here, _ := os.Getwd()
	return filepath.Join(RealPath(here+"/"), path)
}
