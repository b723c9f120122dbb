package baseline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/lockstep/lockstep/internal/atomicfile"
)

// baselineVersion 2 added the keys pins, all_cases, inputs and rules.
const baselineVersion = 2

const restore = "repair it, or restore it from version control"

func newerError(name string, version, newest int) error {
	return fmt.Errorf("%s has format version %d, and this lockstep reads version %d: upgrade lockstep", name, version, newest)
}

// readEntries reads the entries of every suite in a baseline file.
func readEntries(path string) ([]entry, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A broken link means that a baseline went missing, which is an error.
		if _, linkErr := os.Lstat(path); linkErr != nil {
			return nil, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the baseline: %w", err)
	}
	return parseEntries(shown(path), data)
}

func parseEntries(name string, data []byte) ([]entry, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&document)
	if err == nil && decoder.Decode(&second) != io.EOF {
		err = errors.New("text follows the first document")
	}
	if err == io.EOF || err == nil && len(document.Content) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is corrupt: %w; %s", name, err, restore)
	}
	corrupt := func(n *yaml.Node, problem error) error {
		return fmt.Errorf("%s:%d:%d: the baseline is corrupt: %w; %s", name, n.Line, n.Column, problem, restore)
	}
	root := document.Content[0]
	top, err := members(root)
	if err != nil {
		return nil, corrupt(root, err)
	}
	version, _ := strconv.Atoi(cmp.Or(top["version"], &yaml.Node{}).Value)
	list := top["entries"]
	switch {
	case version > baselineVersion:
		return nil, newerError(name, version, baselineVersion)
	case version < 1 || len(top) > 3 || len(top) == 3 && top["rules"] == nil || list == nil || list.Kind != yaml.SequenceNode:
		return nil, corrupt(root, errors.New(`it must hold a "version" and a list of "entries", and besides those only "rules"`))
	}
	rules, err := members(cmp.Or(top["rules"], &yaml.Node{Kind: yaml.MappingNode}))
	if err != nil {
		return nil, corrupt(top["rules"], err)
	}
	entries := make([]entry, 0, len(list.Content))
	for _, n := range list.Content {
		shared, err := members(n)
		if err != nil {
			return nil, corrupt(n, err)
		}
		pins := []*yaml.Node{n}
		if nested := shared["pins"]; nested == nil {
			shared = nil
		} else if pins = nested.Content; nested.Kind != yaml.SequenceNode {
			return nil, corrupt(nested, errors.New(`"pins" must be a list`))
		}
		delete(shared, "pins")
		for _, pin := range pins {
			e, err := parseEntry(pin, shared, rules)
			if err != nil {
				return nil, corrupt(pin, err)
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func members(n *yaml.Node) (map[string]*yaml.Node, error) {
	if n.Kind != yaml.MappingNode {
		return nil, errors.New("keys and values are expected here")
	}
	all := make(map[string]*yaml.Node, len(n.Content)/2)
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i].Value
		if all[key] != nil {
			return nil, fmt.Errorf("%q stands twice", key)
		}
		all[key] = n.Content[i+1]
	}
	return all, nil
}

// parseEntry reads a pin. Its own keys override those that it shares with others.
func parseEntry(n *yaml.Node, shared, rules map[string]*yaml.Node) (entry, error) {
	e, count, all := entry{suite: defaultSuite}, "1", "false"
	own, err := members(n)
	if err != nil {
		return e, err
	}
	keys := map[string]*yaml.Node{}
	maps.Copy(keys, shared)
	maps.Copy(keys, own)
	targets := map[string]*string{
		"suite": &e.suite, "case": &e.id, "place": &e.place, "fingerprint": &e.fingerprint, "count": &count, "inputs": &e.inputs,
		"oracle": &e.left, "candidate": &e.right, "expected": &e.left, "actual": &e.right,
		"kind": &e.pin.Kind, "reason": &e.pin.Reason, "expires": &e.pin.Expires, "all_cases": &all, "rules": &e.rules,
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		value := keys[key]
		switch {
		case targets[key] == nil:
			return e, fmt.Errorf("unknown key %q", key)
		case value.Kind != yaml.ScalarNode:
			return e, fmt.Errorf("%q must be text", key)
		}
		*targets[key] = value.Value
	}
	e.expectation = keys["expected"] != nil
	if e.count, err = strconv.Atoi(count); err != nil || e.count < 1 {
		return e, errors.New(`"count" must be a number from 1`)
	}
	if (e.id == "") != (all == "true") || e.fingerprint == "" {
		return e, errors.New(`an entry needs a "fingerprint", and either a "case" or "all_cases: true"`)
	}
	// A merge may lose a list of rules. Only --repin needs it, and then guesses.
	e.id, e.rules = cmp.Or(e.id, allCases), cmp.Or(rules[e.rules], &yaml.Node{}).Value
	return e, validPin(e.pin.Kind, e.pin.Reason, e.pin.Expires)
}

func validPin(kind, reason, expires string) error {
	if kind != kindTodo && kind != kindIntended && kind != kindOracleBug {
		return fmt.Errorf("the kind %q is not one of todo, intended and oracle-bug", kind)
	}
	if strings.TrimSpace(reason) == "" {
		return errors.New("a reason is needed, so that a reviewer can tell why this is accepted")
	}
	if _, err := time.Parse(time.DateOnly, expires); expires != "" && err != nil {
		return fmt.Errorf("the expiry %q is not a date of the form YYYY-MM-DD", expires)
	}
	return nil
}

// updateEntries applies a change to the file as it is now, not as it was when a
// long run began, so that two suites or shards may be accepted at once.
func updateEntries(dir, path string, change func([]entry) []entry) error {
	unlock, err := lockFolder(dir)
	if err != nil {
		return err
	}
	defer unlock()
	before, err := readEntries(path)
	if err != nil {
		return err
	}
	after := change(slices.Clone(before))
	if slices.Equal(before, after) {
		return nil
	}
	return atomicfile.Write(path, formatEntries(after))
}

// lockFolder waits for other writers. The lock leaves no file behind and ends
// with the process. Where a file system has no locks the write is still atomic.
func lockFolder(dir string) (unlock func(), err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
	return func() { folder.Close() }, nil
}
