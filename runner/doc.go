// Package runner runs cases on both sides and gives verdicts.
package runner
