package schema

var (
	families = []string{"functional", "safety", "quality", "edge"}
	presets  = []string{
		"now", "timestamp", "duration", "pid", "address", "uuid", "json", "yaml", "archives",
		"ansi", "crlf", "trailing_space", "sort_lines", "unordered_traffic",
	}
)

func severity() *node {
	return enum("critical", "high", "important", "medium", "low", "info", "informational")
}

// duration is a number of seconds, or a text such as 2s.
func duration() *node { return typed("string", "number") }

func stepKeys() members {
	return members{
		"id":           key("A name for reports.", text()),
		"notes":        key("Why this exists.", anything()),
		"args":         key("Arguments for the side's command.", listOf(text())),
		"shell":        key("A script that calls the side by its name.", text()),
		"request":      key("An HTTP request, in short as GET /path.", text(), ref("request")),
		"rpc":          key("A call over Connect, gRPC or gRPC-Web, in short as its method.", text(), ref("rpc")),
		"send":         key("A JSON-RPC call, in short as its method.", text(), ref("send")),
		"input":        key("Any value, delivered through each side's own ask.", anything()),
		"stdin":        key("The standard input. It is empty by default.", text(), ref("data")),
		"tty":          key("Whether the streams are terminals, or which are.", boolean(), oneOrMany(enum("stdin", "stdout", "stderr"))),
		"close_stdout": key("Make stdout a pipe whose reader has gone.", boolean()),
		"signal":       key("A signal to send, in short as its name.", text(), ref("signal")),
		"env":          key("Variables to set. null unsets one.", mapOf(text())),
		"timeout":      key("How long each step may take. The default is 60s.", duration()),
		"expect":       key("What the candidate must do, whatever the oracle does.", ref("expect")),
		"capture":      key("Names to values of the output, for later steps. In short, a JSONPath.", mapOf(either(text(), ref("capture")))),
		"eventually":   key("Repeat until expect holds, for at most this long.", duration()),
	}
}

func defaultKeys() members {
	keys := merge(stepKeys(), members{
		"notes":       key("Why the case exists. Shown when it fails.", text()),
		"tags":        key("Names to select the case by.", texts()),
		"surface":     key("The part of the program that the case covers. Reports total by it.", text()),
		"family":      key("Which rule of the gate judges the case. The default is functional.", enum(families...)),
		"severity":    key("How much a failure matters. The default is medium.", severity()),
		"failure_ids": key("Entries of the failure register that the case covers.", texts()),
		"on_fail":     key("What to do when the case fails. Shown in reports.", text()),
		"steps":       key("Actions that share one sandbox and stub.", oneOrMany(ref("step"))),
		"files":       key("Paths to their content. ~/ is HOME.", mapOf(either(text(), ref("file")))),
		"fixtures":    key("A folder to copy into the working directory.", texts()),
		"pass_env":    key("Variables to take from the caller.", texts()),
		"setup":       key("A script that runs first, in each side's sandbox.", text()),
		"cleanup":     key("A script that always runs last, even after a timeout or an interrupt.", text()),
		"observe":     key("Names to scripts whose output is compared after the case.", mapOf(text())),
		"settle":      key("How long a side must be quiet after the last step, before its files, traffic and state are taken.", duration()),
		"recheck":     key("How often the oracle runs again to find noise. The default is 1.", atLeast(0)),
		"live":        key("Whether the case may change something that lockstep did not start.", boolean()),
		"repeat":      key("Runs of each side, for check and gate.", atLeast(1)),
		"serial":      key("Run in the suite's order, with nothing else in flight.", boolean()),
		"skip":        key("The reason not to run the case.", text()),
		"requires":    key("What the case needs. It is skipped without.", ref("requires")),
		"matrix":      key("Names to lists of values: one case for each combination.", mapOf(either(listOf(anything()), ref("axis"), typed("null")))),
		"compare":     key("false judges the case by expect alone.", boolean()),
		"normalize":   key("Presets and rules that hide noise, on both sides alike.", oneOrMany(either(enum(presets...), ref("rule")))),
		"stub":        key("The server that answers and records the sides' requests.", ref("stub")),
	})
	delete(keys, "id")
	return keys
}

func caseDefinitions() members {
	data := members{
		"text":   key("The content, with placeholders.", text()),
		"file":   key("A file that holds the content.", text()),
		"base64": key("The content in base64.", text()),
	}
	return merge(actionDefinitions(data), members{
		"case": mapping(merge(defaultKeys(), members{
			"id":  key("The case's name, unique in the suite.", text()),
			"use": key("The id of a case to start from.", text()),
		}), "id"),
		"defaults": mapping(defaultKeys()),
		"step":     mapping(stepKeys()),
		"data":     mapping(data),
		"file": mapping(merge(data, members{
			"mode": key("Permission bits in octal, such as 0755.", text()),
			"link": key("The target of a symbolic link.", text()),
		})),
		"signal": mapping(members{
			"name":  key("Such as INT or TERM.", text()),
			"after": key("How long to wait first.", duration()),
			"on":    key("Output to wait for first.", text()),
		}),
		"capture": mapping(members{
			"json":     key("A JSONPath into stdout or the body.", text()),
			"regex":    key("A pattern, of which the first group is taken.", text()),
			"header":   key("The name of a response header.", text()),
			"secret":   key("Mask the value wherever it appears.", boolean()),
			"volatile": key("The sides may mint different values: true, or the JSONPaths at which they stand.", texts()),
		}),
		"requires": mapping(members{
			"env":      key("Variables that must be set.", texts()),
			"commands": key("Programs that must be on PATH.", texts()),
			"os":       key("The systems to run on, such as linux.", texts()),
			"script":   key("A script that must succeed.", text()),
		}),
		"axis": mapping(members{
			"glob":  key("A value for each file that matches.", texts()),
			"lines": key("A value for each line of this file.", text()),
		}),
		"rule": mapping(members{
			"preset":          key("A built-in rule.", enum(presets...)),
			"replace":         key("A regular expression to replace.", text()),
			"with":            key("What replace puts in its place.", text()),
			"mask":            key("A JSONPath whose value is hidden. Its presence and type still count.", text()),
			"ignore":          key("A JSONPath to leave out.", text()),
			"unordered":       key("A JSONPath to a list whose order does not count.", text()),
			"tolerance":       key("How far two numbers may be apart.", text()),
			"at":              key("The JSONPath at which tolerance applies.", text()),
			"ignore_files":    key("Globs of files to leave out.", texts()),
			"ignore_headers":  key("Headers to leave out.", texts()),
			"compare_headers": key("Headers to compare that are left out by default.", texts()),
			"ignore_channel":  key("Channels to leave out.", texts()),
			"filter":          key("A command that rewrites the content, from stdin to stdout.", text()),
			"in":              key("The channels, or globs of files, that the rule applies to.", texts()),
			"reason":          key("Why the rule is needed. selftest then counts what it hides as a declared blind spot.", text()),
		}),
	})
}

func actionDefinitions(data members) members {
	return members{
		"request": mapping(members{
			"method":    key("The HTTP method.", text()),
			"path":      key("The path, below the side's base path.", text()),
			"query":     key("Query parameters.", mapOf(texts())),
			"headers":   key("Request headers.", mapOf(texts())),
			"json":      key("A JSON body.", anything()),
			"body":      key("A body of any kind.", text(), ref("data")),
			"form":      key("A URL-encoded form.", mapOf(texts())),
			"multipart": key("A multipart form: names to parts.", mapOf(oneOrMany(either(text(), ref("part"))))),
		}),
		"part": mapping(merge(data, members{
			"filename":     key("The name of the uploaded file.", text()),
			"content_type": key("The part's media type.", text()),
		})),
		"rpc": mapping(members{
			"method":   key("Such as notes.v1.Notes/Get.", text()),
			"protocol": key("The wire protocol.", enum("connect", "grpc", "grpc-web"), placeholder()),
			"codec":    key("How messages are encoded.", enum("json", "proto"), placeholder()),
			"headers":  key("Request metadata.", mapOf(texts())),
			"message":  key("The request.", anything()),
			"messages": key("The requests of a client stream.", listOf(anything())),
			"stream":   key("Marks a streaming method that no proto describes.", boolean()),
			"protos":   key("The .proto files or descriptor sets that type the messages.", texts()),
		}),
		"send": mapping(members{
			"method": key("Such as tools/call.", text()),
			"params": key("The call's parameters.", anything()),
			"notify": key("Send a notification, which gets no reply.", boolean()),
		}),
	}
}
