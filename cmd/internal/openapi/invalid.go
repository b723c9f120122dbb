package openapi

import (
	"math/big"
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
)

// deepest is how far into a body bounds are broken.
const deepest = 3

// A fault is a value that breaks one bound of its schema. Without a value, it is left out.
type fault struct {
	name  string
	value *codec.Value
}

// An invalidCall is a valid one with one fault.
type invalidCall struct {
	name string
	call
}

func (c call) invalid() (all []invalidCall) {
	for i, p := range c.inputs {
		// The id of something that was just created is not the schema's to choose.
		if p.captured != "" || p.schema.isFile() {
			continue
		}
		valid := p.value
		if valid == nil {
			valid = p.sample()
		}
		faults := p.schema.faults(valid, p.in == "body", deepest)
		if p.required && p.in != "path" {
			faults = append(faults, fault{name: "missing"})
		}
		for _, f := range faults {
			if f.value != nil && p.in == "path" && joined(f.value, ",") == "" {
				continue
			}
			bad := c
			bad.inputs = slices.Clone(c.inputs)
			bad.inputs[i].value = f.value
			name := p.name
			if p.in == "body" && (f.value == nil || f.value.Kind != codec.Object) {
				name = "body"
			}
			all = append(all, invalidCall{name + " " + f.name, bad})
		}
	}
	return all
}

// faults returns the values that lie just outside each bound. Only in typed data can a
// string be of the wrong type.
func (s schema) faults(valid *codec.Value, typed bool, depth int) (all []fault) {
	add := func(name string, value *codec.Value) { all = append(all, fault{name, value}) }
	if least := s.least(); least != nil {
		add("too low", numberValue(new(big.Rat).Sub(least, s.step())))
	}
	if most := s.most(); most != nil {
		add("too high", numberValue(new(big.Rat).Add(most, s.step())))
	}
	if n, bounded := s.count("minLength"); bounded && n > 0 {
		add("too short", codec.NewString(resized(valid.Text, n-1)))
	}
	if n, bounded := s.count("maxLength"); bounded {
		add("too long", codec.NewString(resized(valid.Text, n+1)))
	}
	budget := mostValues
	if n, bounded := s.count("minItems"); bounded && n > 0 {
		add("too few", s.sampleList(n-1, nil, &budget))
	}
	if n, bounded := s.count("maxItems"); bounded {
		add("too many", s.sampleList(n+1, nil, &budget))
	}
	if other := codec.NewString("not-listed"); len(s.choices()) > 0 && s.kind() != "boolean" {
		add("not listed", other)
	} else if malformed := resized("~", max(len(valid.Text), 1)); s.text("pattern") != "" && !s.allows(malformed) || s.kind() == "string" && formatSample(s.text("format")) != "" {
		add("malformed", codec.NewString(malformed))
	}
	switch kind := s.kind(); {
	case kind == "string" && typed:
		add("wrong type", codec.NewInt(1))
	case kind == "integer", kind == "number", kind == "boolean", kind != "" && typed:
		add("wrong type", codec.NewString("x"))
	}
	if valid.Kind == codec.Object && depth > 0 {
		all = append(all, s.memberFaults(valid, typed, depth-1)...)
	}
	return all
}

func (s schema) memberFaults(valid *codec.Value, typed bool, depth int) (all []fault) {
	for _, p := range s.writable() {
		own := valid.Get(p.name)
		if own == nil {
			own = p.schema.sample()
		}
		var faults []fault
		if !p.schema.isFile() {
			faults = p.schema.faults(own, typed, depth)
		}
		if p.required {
			faults = append(faults, fault{name: "missing"})
		}
		for _, f := range faults {
			object := codec.NewObject(slices.DeleteFunc(slices.Clone(valid.Members), func(m codec.Member) bool { return m.Key == p.name })...)
			if f.value != nil {
				object.Add(p.name, f.value)
			}
			all = append(all, fault{p.name + " " + f.name, object})
		}
	}
	return all
}
