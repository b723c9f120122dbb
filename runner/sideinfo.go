package runner

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func (l *liveSide) describe() SideInfo {
	info := SideInfo{
		Label:  l.config.Label,
		Kind:   "command",
		Target: l.session.masker.Text(hideUserinfo(l.config.String())),
		Digest: digestFiles(l.program.files...),
	}
	switch {
	case l.config.URL != "":
		info.Kind = "url"
	case l.config.Serve != nil:
		info.Kind = "serve"
	}
	for _, path := range l.config.Artifacts {
		name, err := filepath.Rel(l.session.suite.Dir, path)
		if err != nil {
			name = path
		}
		if info.Artifacts == nil {
			info.Artifacts = map[string]string{}
		}
		info.Artifacts[name] = digestFiles(path)
	}
	return info
}

// digestFiles gives one file the digest that sha256sum does. Several files, or
// a folder, get a digest of their digests.
func digestFiles(paths ...string) string {
	var sums []string
	for _, path := range paths {
		root, err := filepath.EvalSymlinks(path)
		if err == nil {
			err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
				if err != nil || !entry.Type().IsRegular() {
					return err
				}
				sum, err := digestFile(name)
				sums = append(sums, sum+strings.TrimPrefix(name, root))
				return err
			})
		}
		if err != nil {
			return "unreadable"
		}
	}
	switch {
	case len(paths) == 0:
		return ""
	case len(sums) == 1 && len(sums[0]) == 2*sha256.Size:
		return "sha256:" + sums[0]
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(sums, "\n"))))
}

func digestFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// hideUserinfo masks the user and password of a URL, a credential that nobody
// had to declare.
func hideUserinfo(text string) string {
	before, rest, found := strings.Cut(text, "://")
	if !found {
		return text
	}
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndexByte(authority, '@')
	if at < 0 {
		return text
	}
	return before + "://<credential>" + rest[at:]
}
