package observe

import "fmt"

// Limits bounds what a suite or a side can make lockstep hold.
type Limits struct {
	SuiteBytes  int64
	Cases       int
	OutputBytes int64
	FileCount   int
	FileBytes   int64
	Requests    int
	Depth       int
}

// DefaultLimits returns the limits of a suite that sets none.
func DefaultLimits() Limits {
	return Limits{
		SuiteBytes:  64 << 20,
		Cases:       1_000_000,
		OutputBytes: 256 << 20,
		FileCount:   100_000,
		FileBytes:   4 << 30,
		Requests:    100_000,
		Depth:       1000,
	}
}

// LimitError says that a limit was passed.
type LimitError struct {
	// Key is the limit's name under a suite's limits.
	Key string
	Max int64
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("passed the limit %s (%d); raise it under \"limits\" in the suite", e.Key, e.Max)
}
