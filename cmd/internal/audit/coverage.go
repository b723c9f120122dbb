package audit

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/cover"

	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/phrase"
)

// sourceFile says of each line that has code, and of each function, whether it ran.
type sourceFile struct {
	lines     map[int]bool
	functions map[string]bool
}

// sourceFiles are by name. A report may have several records of one file.
type sourceFiles map[string]*sourceFile

func (all sourceFiles) named(name string) *sourceFile {
	if all[name] == nil {
		all[name] = &sourceFile{map[int]bool{}, map[string]bool{}}
	}
	return all[name]
}

// checkCoverage takes what the oracle's report script printed.
func (a *auditor) checkCoverage(text []byte, err error) error {
	if err != nil {
		return err
	}
	files, err := readCoverage(text, a.suite.Dir)
	if err != nil {
		return err
	}
	var total report.Coverage
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := report.Coverage{File: name, Lines: len(files[name].lines), Missed: missedRanges(files[name].lines)}
		for _, ran := range files[name].lines {
			if ran {
				file.Ran++
			}
		}
		maps.DeleteFunc(files[name].functions, func(_ string, ran bool) bool { return ran })
		file.Functions = slices.Sorted(maps.Keys(files[name].functions))
		if total.Lines, total.Ran = total.Lines+file.Lines, total.Ran+file.Ran; file.Lines > 0 {
			a.found.Coverage = append(a.found.Coverage, file)
		}
	}
	if total.Ran == 0 {
		a.found.Coverage = nil
		return errors.New("it shows no line that ran; build the oracle for coverage, and make it write under ${{ coverage }}")
	}
	slices.SortStableFunc(a.found.Coverage, func(x, y report.Coverage) int { return (y.Lines - y.Ran) - (x.Lines - x.Ran) })
	for _, file := range a.found.Coverage {
		if least := a.suite.Audit.MinCoverage; total.Share() < least && file.Share() < least {
			missed := "lines " + phrase.List(file.Missed, 8)
			if file.Functions != nil {
				missed = phrase.List(file.Functions, 8)
			}
			a.add(report.Finding{
				Kind: kindUncovered, Subject: file.File, Detail: fmt.Sprintf("%s of %s ran; never run: %s", phrase.Percent(file.Share()), phrase.Count(file.Lines, "line"), missed),
				Advice: `add cases that run this code, or lower "min_coverage"`,
			})
		}
	}
	return nil
}

// missedRanges returns the runs of lines that never ran, such as "12-20".
func missedRanges(lines map[int]bool) (ranges []string) {
	numbers := slices.Sorted(maps.Keys(lines))
	for i := 0; i < len(numbers); i++ {
		if lines[numbers[i]] {
			continue
		}
		first := i
		for i+1 < len(numbers) && !lines[numbers[i+1]] {
			i++
		}
		text := strconv.Itoa(numbers[first])
		if i > first {
			text += "-" + strconv.Itoa(numbers[i])
		}
		ranges = append(ranges, text)
	}
	return ranges
}

// readCoverage reads LCOV or a Go profile. dir is the suite's folder.
func readCoverage(text []byte, dir string) (sourceFiles, error) {
	if text = bytes.TrimSpace(text); bytes.HasPrefix(text, []byte("mode: ")) {
		return readProfile(text, dir)
	}
	files := sourceFiles{}
	var file *sourceFile
	// From LCOV 2.2 on, FNA has a function's count and name, after an index.
	for n, line := range strings.Split(string(text), "\n") {
		tag, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		if tag == "FNA" {
			_, rest, _ = strings.Cut(rest, ",")
		}
		first, second, _ := strings.Cut(rest, ",")
		switch {
		case tag == "SF":
			if inner, err := filepath.Rel(dir, rest); err == nil && filepath.IsLocal(inner) {
				rest = inner
			}
			file = files.named(rest)
		case file == nil:
		case tag == "FNDA", tag == "FNA":
			file.functions[second] = file.functions[second] || first != "0"
		case tag == "DA":
			second, _, _ = strings.Cut(second, ",")
			number, badLine := strconv.Atoi(first)
			count, badCount := strconv.ParseFloat(second, 64)
			if badLine != nil || badCount != nil {
				return nil, fmt.Errorf("line %d is not LCOV: %.60q", n+1, line)
			}
			file.lines[number] = file.lines[number] || count != 0
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the script printed neither LCOV nor a Go profile: %.80q", text)
	}
	return files, nil
}

func readProfile(text []byte, dir string) (sourceFiles, error) {
	profiles, err := cover.ParseProfilesFromReader(bytes.NewReader(text))
	files := sourceFiles{}
	for _, profile := range profiles {
		file := files.named(profile.FileName)
		for _, block := range profile.Blocks {
			for line := block.StartLine; line <= block.EndLine && block.NumStmt > 0; line++ {
				file.lines[line] = file.lines[line] || block.Count > 0
			}
		}
		addGoFunctions(file, profile, dir)
	}
	return files, err
}

// addGoFunctions reads the source for the functions, which a profile does not name. It
// names a file by its import path, whose end is looked for from dir and the folders above.
func addGoFunctions(file *sourceFile, profile *cover.Profile, dir string) {
	for name := profile.FileName; name != ""; _, name, _ = strings.Cut(name, "/") {
		for _, path := range []string{"/" + name, filepath.Join(dir, name), filepath.Join(dir, "..", name), filepath.Join(dir, "../..", name)} {
			positions := token.NewFileSet()
			source, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
			if err != nil {
				continue
			}
			functions, placed := map[string]bool{}, 0
			for _, declaration := range source.Decls {
				from, to := positions.Position(declaration.Pos()).Line, positions.Position(declaration.End()).Line
				for _, block := range profile.Blocks {
					if block.StartLine < from || block.EndLine > to {
						continue
					}
					placed++
					if function, ok := declaration.(*ast.FuncDecl); ok {
						functions[goName(function)] = functions[goName(function)] || block.Count > 0
					}
				}
			}
			// Another file of the same name, such as the port's, does not fit the blocks.
			if placed >= len(profile.Blocks) {
				file.functions = functions
				return
			}
		}
	}
}

func goName(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return function.Name.Name
	}
	return strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*") + "." + function.Name.Name
}
