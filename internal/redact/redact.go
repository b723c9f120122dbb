// Package redact is the last pass over a result, a report or an error before it
// is shown or kept. It masks declared secrets in every field, so a new field is
// safe without a call of its own.
//
// It cannot replace masking that must come earlier: before a fingerprint or a key
// is made from a text, and before a text is cut or quoted. It also does not know
// the secret captures of a run.
package redact

import (
	"errors"
	"reflect"
)

// Masker is the part of normalize.Masker that the pass needs.
type Masker interface {
	HasSecrets() bool
	Text(string) string
}

// Fields masks every string that the exported fields of *value lead to, except
// map keys and the fields that IsFixed names. Only *value itself is written to:
// a slice, map or pointer whose content changes is copied first, since it may be
// shared with a case or a baseline. Without secrets, Fields does nothing.
func Fields[T any](m Masker, value *T) {
	if !m.HasSecrets() {
		return
	}
	if result, changed := masked(m, reflect.ValueOf(value).Elem()); changed {
		reflect.ValueOf(value).Elem().Set(result)
	}
}

// IsFixed reports whether a field holds only lockstep's own words or a hash.
// Programs act on these, so a secret such as "oracle" must not change them.
func IsFixed(field string) bool {
	switch field {
	case "Verdict", "Outcome", "Drift", "State", "Kind", "Family", "Severity", "Channel", "Category", "Absent", "Fingerprint", "Group":
		return true
	}
	return false
}

// masked returns v, or a copy if something in it had to be masked.
func masked(m Masker, v reflect.Value) (result reflect.Value, changed bool) {
	result = v
	switch v.Kind() {
	case reflect.String:
		if text := m.Text(v.String()); text != v.String() {
			return reflect.ValueOf(text).Convert(v.Type()), true
		}
	case reflect.Pointer, reflect.Interface:
		if target, changed := masked(m, v.Elem()); changed && v.Kind() == reflect.Pointer {
			return shallowCopy(target).Addr(), true
		} else if changed {
			return target, true
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); !field.IsExported() || IsFixed(field.Name) && field.Type.Kind() == reflect.String {
				continue
			}
			if part, ok := masked(m, v.Field(i)); ok {
				result, changed = shallowCopy(result), true
				result.Field(i).Set(part)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if part, ok := masked(m, v.Index(i)); ok {
				if !changed {
					result, changed = shallowCopy(v), true
				}
				result.Index(i).Set(part)
			}
		}
	case reflect.Map:
		copied := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			part, ok := masked(m, value)
			if copied.SetMapIndex(key, part); ok {
				result, changed = copied, true
			}
		}
	}
	return result, changed
}

func shallowCopy(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Slice {
		return reflect.AppendSlice(reflect.Zero(v.Type()), v)
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// Error returns err with its text masked, or nil for nil. errors.Is still sees
// the cause, but errors.Unwrap does not, since its text holds the secret.
func Error(mask func(string) string, err error) error {
	if err == nil {
		return nil
	}
	if text := mask(err.Error()); text != err.Error() {
		return &maskedError{text, err}
	}
	return err
}

type maskedError struct {
	text  string
	cause error
}

func (e *maskedError) Error() string        { return e.text }
func (e *maskedError) Is(target error) bool { return errors.Is(e.cause, target) }
