package schema

func expectDefinitions() members {
	content := []*node{text(), ref("text")}
	named := mapOf(either(text(), ref("namedText")))
	requests := oneOrMany(either(text(), ref("trafficRequest")))
	matchers := members{
		"equals":       key("The whole text, or a list or mapping to compare as JSON.", anything()),
		"contains":     key("Text that must be there.", texts()),
		"not_contains": key("Text that must not be there.", texts()),
		"matches":      key("Regular expressions that must match.", texts()),
		"not_matches":  key("Regular expressions that must not match.", texts()),
		"json":         key("JSONPaths to the value that each must select, or to a matcher.", mapOf(either(ref("jsonMatcher"), anything()))),
	}
	return members{
		"expect": mapping(members{
			"exit":    key("The allowed endings: a code, a signal's name, timeout, or a limit's key.", texts()),
			"status":  key("The allowed HTTP statuses or RPC codes.", texts()),
			"refuses": key("Whether the side must refuse: not succeed, or match the suite's refusal.", boolean()),
			"stdout":  key("The standard output, in short as all of its text.", content...),
			"stderr":  key("The standard error, in short as all of its text.", content...),
			"body":    key("The response's body, in short as all of its text.", content...),
			"answer":  key("The answer to an input, in short as all of its text.", content...),
			"headers": key("Response headers, by name.", named),
			"files":   key("Files, by path.", named),
			"state":   key("The output of observe scripts, by name.", named),
			"traffic": key("The requests that reach the stub.", ref("traffic")),
			"within":  key("How long it may take.", duration()),
			"judge":   key("Judges that score the transcript from 0 to 5, in short as a command.", oneOrMany(either(text(), ref("judge")))),
		}),
		"text":      mapping(matchers),
		"namedText": mapping(merge(matchers, members{"absent": key("There must be none of this name.", boolean())})),
		"jsonMatcher": mapping(members{
			"equals": key("The exact value.", anything()),
			"near":   key("A number that the value must be close to.", text()),
			"within": key("How close near means.", text()),
			"min":    key("The lowest number allowed.", text()),
			"max":    key("The highest number allowed.", text()),
			"one_of": key("The values allowed.", listOf(anything())),
			"shape":  key("A type's name, or a mapping or a one-item list of shapes.", anything()),
		}),
		"traffic": mapping(members{
			"contains":     key("Requests that must be made, such as POST /v1/notes.", requests),
			"not_contains": key("Requests that must not be made.", requests),
			"max_repeats":  key("How often one request may be made.", atLeast(0)),
		}),
		"trafficRequest": mapping(members{
			"match": key("A method and a path, such as DELETE /v1/notes/*.", text()),
			"body":  key("What the request's body has.", content...),
		}),
		"judge": mapping(members{
			"command": key("A script that reads the transcript as JSON, and prints a score and a reason.", text()),
			"rubric":  key("What the judge is to look for.", text()),
			"min":     key("The lowest score that passes.", typed("number")),
			"human":   key("Take the score from the file gate.scores.", boolean()),
		}),
	}
}
