// Package keys lists the keys that each mapping of a suite file may have. The
// loader accepts exactly these, and a test holds the JSON Schema against them.
package keys

// The mappings of a suite file. Suite and Included also take any key that
// starts with "x-", as a place for YAML anchors.
var (
	Suite    = []string{"$schema", "version", "program", "oracle", "candidate", "secrets", "env_file", "include", "defaults", "cases", "protos", "before", "after", "leak_check", "refusal", "gate", "limits"}
	Included = []string{"$schema", "version", "defaults", "cases"}
	Limits   = []string{"suite_bytes", "cases", "output_bytes", "file_count", "file_bytes", "requests", "depth"}
	Gate     = []string{"register", "min_cases", "tolerance", "quality_floor", "reference", "on_incident", "scores"}
	Failure  = []string{"id", "severity", "description"}
	Noise    = []string{"version", "cases"}
)

// The mappings of a side.
var (
	Side   = []string{"command", "url", "serve", "build", "env", "headers", "tls", "setup", "cleanup", "login", "observe", "ready", "reuse", "mcp", "ask", "label", "artifacts"}
	TLS    = []string{"ca", "cert", "key", "server_name"}
	Ask    = []string{"args", "shell", "request", "rpc", "send", "stdin", "env", "capture", "answer"}
	Answer = []string{"parse"}
)

// The mappings of a case. Its defaults take every key of Case but id and use.
var (
	Case = []string{
		"id", "notes", "tags", "surface", "use", "family", "severity", "failure_ids", "on_fail",
		"args", "shell", "request", "rpc", "send", "input", "steps",
		"stdin", "tty", "close_stdout", "signal", "capture", "eventually",
		"files", "fixtures", "env", "pass_env", "setup", "cleanup", "observe",
		"timeout", "settle", "recheck", "live", "repeat", "serial", "skip", "requires", "matrix",
		"compare", "normalize", "stub", "expect",
	}
	Step     = []string{"id", "notes", "args", "shell", "request", "rpc", "send", "input", "stdin", "tty", "close_stdout", "signal", "env", "timeout", "expect", "capture", "eventually"}
	Data     = []string{"text", "file", "base64"}
	File     = []string{"text", "file", "base64", "mode", "link"}
	Signal   = []string{"name", "after", "on"}
	Capture  = []string{"json", "regex", "header", "secret", "volatile"}
	Requires = []string{"env", "commands", "os", "script"}
	Axis     = []string{"glob", "lines"}
	Request  = []string{"method", "path", "query", "headers", "json", "body", "form", "multipart"}
	Part     = []string{"text", "file", "base64", "filename", "content_type"}
	RPC      = []string{"method", "protocol", "codec", "headers", "message", "messages", "stream", "protos"}
	Send     = []string{"method", "params", "notify"}
	Rule     = []string{"preset", "replace", "with", "mask", "ignore", "unordered", "tolerance", "at", "ignore_files", "ignore_headers", "compare_headers", "ignore_channel", "filter", "in", "reason"}
)

// The mappings of a stub.
var (
	Stub     = []string{"routes", "protos", "proxy", "upstream"}
	Reply    = []string{"status", "headers", "trailers", "json", "body", "file", "events", "message", "messages", "handler", "error", "set_state", "delay", "fault"}
	Route    = append([]string{"match", "resource", "rpc", "when", "sequence", "items", "id_field", "template"}, Reply...)
	When     = []string{"query", "headers", "json", "state"}
	Event    = []string{"event", "id", "data", "json", "delay"}
	RPCError = []string{"code", "message"}
)

// The mappings of an expectation.
var (
	Expect         = []string{"exit", "status", "refuses", "stdout", "stderr", "body", "answer", "headers", "files", "state", "traffic", "within", "judge"}
	Text           = []string{"equals", "contains", "not_contains", "matches", "not_matches", "json"}
	NamedText      = append([]string{"absent"}, Text...)
	JSONMatcher    = []string{"equals", "near", "within", "min", "max", "one_of", "shape"}
	Traffic        = []string{"contains", "not_contains", "max_repeats"}
	TrafficRequest = []string{"match", "body"}
	Judge          = []string{"command", "rubric", "min", "human"}
)
