package cases

import (
	"errors"
	"os"
	"regexp"
	"slices"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/normalize"
)

// hideSecrets masks the suite's secrets in a fault, which quotes a line of one
// of its files.
func (s *Suite) hideSecrets(err error) {
	fault, ok := errors.AsType[*Error](err)
	if !ok {
		return
	}
	for _, secret := range s.declaredSecrets() {
		// One that is too short to mask is refused when the suite runs.
		masker, err := normalize.NewMasker([]normalize.Secret{secret})
		if err != nil {
			continue
		}
		fault.Message, fault.Remedy = masker.Text(fault.Message), masker.Text(fault.Remedy)
		// With a mask in it, the line would no longer fit the column.
		if masker.Text(fault.Source) != fault.Source {
			fault.Source = ""
		}
	}
}

// declaredSecrets searches the text of the suite's files for its secrets, since
// the fault may be one that keeps them from being parsed.
func (s *Suite) declaredSecrets() []normalize.Secret {
	names, fromFile := slices.Clone(s.Secrets), s.EnvFile
	list := regexp.MustCompile(`secrets["']?\s*:\s*(\[[^\]]*|(?:[-#].*\s*)+|.*)`)
	word := regexp.MustCompile(`\w+`)
	for _, file := range s.documents {
		for _, found := range list.FindAllStringSubmatch(file.Text, 8) {
			names = append(names, word.FindAllString(found[1], 256)...)
		}
	}
	if found := regexp.MustCompile(`env_file["']?\s*:\s*["']?([^"'\s,}]+)`).FindStringSubmatch(s.documents[0].Text); fromFile == nil && found != nil {
		if path := absolute(s.Dir, found[1]); isRegular(path) {
			data, _ := source.Read(path, 1<<20)
			if file, err := source.Decode(path, data); err == nil {
				fromFile, _ = file.Dotenv()
			}
		}
	}
	slices.Sort(names)
	var secrets []normalize.Secret
	for _, name := range slices.Compact(names) {
		secrets = append(secrets, normalize.Secret{Name: name, Value: os.Getenv(name)}, normalize.Secret{Name: name, Value: fromFile[name]})
	}
	// A secret may hold another.
	slices.SortStableFunc(secrets, func(a, b normalize.Secret) int { return len(b.Value) - len(a.Value) })
	return secrets
}
