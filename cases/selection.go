package cases

// Selection chooses cases. Within a field any entry may match; all the fields
// that are set must.
type Selection struct {
	Cases    []string `json:"case,omitempty"`
	Tags     []string `json:"tag,omitempty"`
	SkipTags []string `json:"skip_tag,omitempty"`
	Families []string `json:"family,omitempty"`
	Surfaces []string `json:"surface,omitempty"`
	// Failed, unless nil, holds the only ids that may be chosen.
	Failed []string `json:"failed,omitempty"`
}

// Shard is part Index, from 1, of Count.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}
