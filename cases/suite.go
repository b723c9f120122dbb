// Package cases turns suite files into validated cases with source positions,
// and writes cases back as suite files.
package cases

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

type (
	// Value is a JSON-like value with exact numbers.
	Value = codec.Value
	// Limits bounds what a suite or a side can make lockstep hold.
	Limits = observe.Limits
	// Expect is an expect block.
	Expect = expect.Spec
	// Error is a fault in a suite's file, with its place and a remedy.
	Error = source.Error
)

// Suite is a loaded suite. Every path in it is absolute, and its strings still
// hold their placeholders.
type Suite struct {
	// Path is the suite's file as the user named it, and empty for a one-off.
	Path string
	Dir  string
	// Sources lists every file and fixture folder that the suite reads, so that
	// no output replaces one.
	Sources []string
	// Digest identifies the suite's content, wherever it lies.
	Digest string

	Program           string
	Oracle, Candidate Side
	// Candidates stand in place of Candidate. Each case then names the one that it is for.
	Candidates []Side
	Secrets    []string
	// EnvFile holds the variables of env_file.
	EnvFile map[string]string
	envPath string

	Before, After, LeakCheck string
	Refusal, Degradation     *Expect
	Gate                     Gate
	Audit                    Audit
	Limits                   Limits
	// Stub is the stub of the suite's defaults, or nil.
	Stub *stub.Config
	// Rules are the normalize rules of the suite's defaults.
	Rules []normalize.Rule
	Cases []*Case
	// Unchosen has, after WithCandidate, the cases of all candidates, whose pins still count.
	Unchosen []*Case

	// documents are the files that define the suite; inputs, the files and
	// folders that its cases give to a side.
	documents   []*source.File
	inputs      []string
	namesWorker bool
	// hashes caches the digest of each input by its path. It may be nil.
	hashes *sync.Map
}

var (
	suiteKeys  keyTable[Suite]
	limitsKeys keyTable[Limits]
)

func defineSuiteKeys() {
	// Export is given the cases, so it writes no limit on their number, and none
	// that its own file might pass.
	limitsKeys.define("limits",
		limitKey("suite_bytes", sizeType(), func(l *Limits) *int64 { return &l.SuiteBytes }, "The size of one suite file. The default is 64MiB.").
			writes(func(_ *encoder, l *Limits) *Value {
				return onlyIf(l.SuiteBytes > observe.DefaultLimits().SuiteBytes, codec.NewInt(l.SuiteBytes))
			}),
		limitKey("cases", integerType(1, math.MaxInt), func(l *Limits) *int { return &l.Cases }, "Cases after matrix. The default is 1,000,000.").writes(nil),
		limitKey("output_bytes", sizeType(), func(l *Limits) *int64 { return &l.OutputBytes }, "One stream or body, decompressed. The default is 256MiB."),
		limitKey("file_count", integerType(1, math.MaxInt), func(l *Limits) *int { return &l.FileCount }, "Entries in a sandbox. The default is 100,000.").last(),
		limitKey("file_bytes", sizeType(), func(l *Limits) *int64 { return &l.FileBytes }, "The size of all files in a sandbox. The default is 4GiB."),
		limitKey("requests", integerType(1, math.MaxInt), func(l *Limits) *int { return &l.Requests }, "Requests to the stub from one side of a case. The default is 100,000.").last(),
		limitKey("depth", integerType(1, math.MaxInt), func(l *Limits) *int { return &l.Depth }, "Nesting that is compared as data. The default is 1,000.").last(),
	)
	script := scriptType().writes((*encoder).inSuite).withNames(suiteNames...)
	// The limits are read early, since they bound the files that other keys name.
	// The sides are read late, since they use the protos.
	suiteKeys.define("suite",
		custom[Suite]("$schema", "Where an editor finds this schema.", keys.Anything),
		custom[Suite]("version", "The version of the format, which is 1.", keys.AtLeast(1)),
		field("program", wordType().reads(readProgram), func(s *Suite) *string { return &s.Program }, "The name that both sides run under, and that shell scripts call.").at(middle),
		field("oracle", sideType("the oracle"), func(s *Suite) *Side { return &s.Oracle }, "The original: a command, a URL, frozen:TAG, or a mapping.").at(late),
		field("candidate", sideType("the candidate"), func(s *Suite) *Side { return &s.Candidate }, "The port: a command, a URL, frozen:TAG, or a mapping.").at(late),
		candidatesKey(),
		field("secrets", variablesType().writes(writeSecrets), func(s *Suite) *[]string { return &s.Secrets }, "Environment variables that are passed to the sides, and whose values are masked.").at(middle),
		custom[Suite]("env_file", "A dotenv file that supplies secrets and pass_env.", keys.Text).at(middle).
			reads(func(d *decoder, n *node, s *Suite) { s.EnvFile = readEnvFile(d, n) }).
			writes(func(e *encoder, s *Suite) *Value { return e.file(s.envPath) }),
		custom[Suite]("include", "Globs of files that hold more cases.", keys.Texts),
		custom[Suite]("defaults", "Keys that every case starts from.", keys.Ref("defaults")),
		custom[Suite]("cases", "The cases.", keys.ListOf(keys.Ref("case"))),
		custom[Suite]("protos", protosDoc, keys.Texts).at(middle).reads(func(d *decoder, n *node, _ *Suite) { d.protos = d.protoFiles(n) }),
		field("before", script, func(s *Suite) *string { return &s.Before }, "A script that runs once, before any case.").at(middle),
		field("after", script, func(s *Suite) *string { return &s.After }, "A script that runs once, after all cases.").at(middle),
		field("leak_check", script, func(s *Suite) *string { return &s.LeakCheck }, "A script that runs at the end. Any output is a leak, and fails the run.").at(middle),
		field("refusal", expectType().withNames(builtinNames...), func(s *Suite) **Expect { return &s.Refusal }, "What counts as a refusal beside not succeeding, written like an expect.").at(middle),
		field("degradation", expectType().withNames(builtinNames...), func(s *Suite) **Expect { return &s.Degradation }, "What a fallback looks like, written like an expect.").at(middle),
		custom[Suite]("gate", "The rules of promotion.", keys.Ref("gate")).at(middle).reads(func(d *decoder, n *node, s *Suite) { gateKeys.decode(d, n, &s.Gate) }),
		auditKey(),
		custom[Suite]("limits", "Raises the bounds on what lockstep holds.", keys.Ref("limits")).
			reads(func(d *decoder, n *node, s *Suite) { limitsKeys.decode(d, n, &s.Limits) }).
			writes(func(e *encoder, s *Suite) *Value { return unlessBare(limitsKeys.write(e, &s.Limits)) }),
	)
}

// limitKey returns the entry of a limit, which is written unless it is the default.
func limitKey[N int | int64](name string, typ valueType[N], at func(*Limits) *N, doc string) keyEntry[Limits] {
	return field(name, typ, at, doc).foundBy(written).writes(func(_ *encoder, l *Limits) *Value {
		return onlyIf(*at(l) > 0 && *at(l) != *at(new(observe.DefaultLimits())), codec.NewInt(int64(*at(l))))
	})
}

func sizeType() valueType[int64] {
	return typeOf(func(d *decoder, n *node) int64 {
		size, ok := parseSize(d.raw(n))
		if !ok {
			fail(d.errorf(n, "%q is not a size", n.Text).Hint("write a number of bytes, or one such as 512KiB, 64MiB or 2GB"))
		}
		return size
	}, nil, keys.Typed("number", "string"))
}

func parseSize(text string) (int64, bool) {
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	scale, known := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
	}[strings.ToLower(text[len(digits):])]
	number, err := strconv.ParseFloat(strings.TrimSpace(strings.ReplaceAll(digits, "_", "")), 64)
	size := number * scale
	return int64(size), known && err == nil && size >= 1 && size <= 1<<60
}

func readProgram(d *decoder, n *node) string {
	name := d.word(n)
	if strings.ContainsAny(name, "/\x00") || strings.Trim(name, ".") == "" {
		fail(d.errorf(n, "%q cannot be a program's name", name).Hint("give a bare name, such as notes; the sides give the paths"))
	}
	return name
}

// sideType reads a side that errors call owner, and notes the names it captures.
func sideType(owner string) valueType[Side] {
	return typeOf(func(d *decoder, n *node) Side {
		d.owner = owner
		side := readSide(d, n)
		d.owner, d.sideCaptures = "", append(d.sideCaptures, d.scope.captured...)
		return side
	}, writeSide, keys.Texts, keys.Ref("side"))
}

// writeSecrets adds the secrets that the encoder has found so far.
func writeSecrets(e *encoder, declared []string) *Value {
	names := slices.Concat(declared, e.secrets)
	slices.Sort(names)
	return list(slices.Compact(names), plain)
}

func readEnvFile(d *decoder, n *node) map[string]string {
	path := d.path(n)
	d.suite.envPath = path
	// Such a file is not committed, and CI gives the secrets as variables.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && d.suite.Secrets != nil &&
		!slices.ContainsFunc(d.suite.Secrets, func(name string) bool { return os.Getenv(name) == "" }) {
		return nil
	}
	d.needFile(n, path)
	file, err := source.Decode(path, d.read(n, path))
	if err != nil {
		// That error would quote a line, which may hold a secret.
		fail(d.errorf(n, "%s is not text", source.Display(path)).Hint("save it as UTF-8"))
	}
	variables, err := file.Dotenv()
	if fault, ok := errors.AsType[*Error](err); ok {
		fail(fault)
	}
	return variables
}

// Variable reads the caller's environment, and then the suite's env_file. CI
// systems export a secret that a job may not see as an empty variable, so the file
// overrides an empty variable.
func (s *Suite) Variable(name string) (value string, set bool) {
	value, set = os.LookupEnv(name)
	if fromFile, ok := s.EnvFile[name]; ok && value == "" {
		return fromFile, true
	}
	return value, set
}

// NamesWorker reports whether ${{ worker }} stands anywhere in the suite.
func (s *Suite) NamesWorker() bool { return s.namesWorker }
