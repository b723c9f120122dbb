package project

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/baseline"
)

var errNoSuiteToStore = errors.New("a single invocation has no stored run; make it a case with --save")

func (o Overrides) storing(dir string) baseline.Storing {
	how := baseline.Storing{Dir: dir, Resume: o.Resume}
	for _, side := range o.sides() {
		how.Replaced = append(how.Replaced, side.role)
	}
	return how
}

func (p *Project) openFrom(overrides Overrides) error {
	if overrides.From == "" {
		return nil
	}
	p.Protected = append(p.Protected, baseline.StorePaths(overrides.From)...)
	return baseline.OpenStore(p.Suite, &p.Options, overrides.storing(overrides.From))
}

func (p *Project) createStore(overrides Overrides) error {
	dir := overrides.Store
	if dir == "" {
		return nil
	}
	// In a folder that cases are given, the store would be one of their inputs.
	if own := ProtectedBy(dir, p.Protected); own != "" {
		return fmt.Errorf("--store: %s would change %s, which belongs to the suite; choose another folder", dir, own)
	}
	p.Protected = append(p.Protected, baseline.StorePaths(dir)...)
	if err := baseline.CreateStore(p.Suite, &p.Options, overrides.storing(dir)); err != nil {
		return fmt.Errorf("--store: %w", err)
	}
	return nil
}
