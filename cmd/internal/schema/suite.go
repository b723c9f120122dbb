package schema

import "maps"

func suiteSchema() *node {
	root := file(members{
		"program":    key("The name that both sides run under, and that shell scripts call.", text()),
		"oracle":     key("The original: a command, a URL, frozen:TAG, or a mapping.", sideForms()...),
		"candidate":  key("The port: a command, a URL, frozen:TAG, or a mapping.", sideForms()...),
		"secrets":    key("Environment variables that are passed to the sides, and whose values are masked.", texts()),
		"env_file":   key("A dotenv file that supplies secrets and pass_env.", text()),
		"include":    key("Globs of files that hold more cases.", texts()),
		"protos":     key("The .proto files or descriptor sets that type RPC messages.", texts()),
		"before":     key("A script that runs once, before any case.", text()),
		"after":      key("A script that runs once, after all cases.", text()),
		"leak_check": key("A script that runs at the end. Any output is a leak, and fails the run.", text()),
		"refusal":    key("What counts as a refusal beside not succeeding, written like an expect.", ref("expect")),
		"gate":       key("The rules of promotion.", ref("gate")),
		"limits":     key("Raises the bounds on what lockstep holds.", ref("limits")),
	})
	root.Title = "lockstep suite"
	root.Description = "A suite file, such as lockstep.yaml. `lockstep schema cases` describes an included file, and `lockstep schema report` the JSON report."
	root.Definitions = merge(suiteDefinitions(), caseDefinitions(), stubDefinitions(), expectDefinitions())
	return root
}

func caseFileSchema() *node {
	root := either(listOf(ref("case")), file(nil), ref("case"), typed("null"))
	root.Title = "lockstep case file"
	root.Description = "An included file: a list of cases, or defaults and cases. Each line of a JSON Lines file is one case."
	root.Definitions = merge(caseDefinitions(), stubDefinitions(), expectDefinitions())
	return root
}

// file adds to keys those that both a suite and an included file have.
func file(keys members) *node {
	root := mapping(merge(keys, members{
		"$schema":  key("Where an editor finds this schema.", anything()),
		"version":  key("The version of the format, which is 1.", atLeast(1)),
		"defaults": key("Keys that every case starts from.", ref("defaults")),
		"cases":    key("The cases.", listOf(ref("case"))),
	}))
	root.Patterns = members{"^x-": {Description: "Ignored: a place for YAML anchors."}}
	return root
}

func merge(sets ...members) members {
	all := members{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func pick(from members, names ...string) members {
	some := members{}
	for _, name := range names {
		some[name] = from[name]
	}
	return some
}

func sideForms() []*node { return []*node{texts(), ref("side")} }

func suiteDefinitions() members {
	size := typed("number", "string")
	perFamily := func(value *node, families ...string) *node {
		keys := members{}
		for _, family := range families {
			keys[family] = key("For the "+family+" family.", value)
		}
		return mapping(keys)
	}
	path := either(text(), ref("answer"))
	return members{
		"side": mapping(members{
			"command":   key("A command, split as a shell would split it, or its words.", texts()),
			"url":       key("A running endpoint. It may have a base path.", text()),
			"serve":     key("A command that starts a server on ${{ port }}, in the sandbox.", texts()),
			"build":     key("A script that runs once, before any case.", text()),
			"env":       key("Variables for this side only.", mapOf(text())),
			"headers":   key("Headers for every request to this side.", mapOf(texts())),
			"tls":       key("A private CA, or a client certificate.", ref("tls")),
			"setup":     key("A script that runs before each case's own setup.", text()),
			"cleanup":   key("A script that runs after each case's own cleanup.", text()),
			"login":     key("Steps that run first in each case and are not compared.", oneOrMany(ref("step"))),
			"observe":   key("Names to scripts whose output is compared after each case.", mapOf(text())),
			"ready":     key("The path that answers once a served side is ready.", text()),
			"reuse":     key("Keep one server for all cases, which then run in order.", boolean()),
			"mcp":       key("Do the MCP handshake first.", boolean()),
			"ask":       key("How this side is given a case's input.", ref("ask")),
			"label":     key("A name for reports.", text()),
			"artifacts": key("Files whose digests go into provenance.", texts()),
		}),
		"tls": mapping(members{
			"ca":          key("A PEM file of authorities to trust.", text()),
			"cert":        key("A PEM file with the client's certificate.", text()),
			"key":         key("A PEM file with the client's key.", text()),
			"server_name": key("The name that the server's certificate must have.", text()),
		}),
		"ask": mapping(merge(pick(stepKeys(), "args", "shell", "request", "rpc", "send", "stdin", "env", "capture"), members{
			"answer": key("A JSONPath into the reply, or names to JSONPaths. Only the answer is compared.", path, mapOf(path)),
		})),
		"answer": mapping(members{"parse": key("A JSONPath to a string that holds JSON.", text())}),
		"gate": mapping(members{
			"register":      key("The failure modes that safety cases must cover: a file, or the list itself.", text(), listOf(ref("failure"))),
			"min_cases":     key("The fewest cases of each family that must run. The default is 3.", perFamily(atLeast(0), families...)),
			"tolerance":     key("The largest drop in pass rate, from 0 to 1.", perFamily(typed("number"), "functional", "edge")),
			"quality_floor": key("The lowest mean score, out of 5. The default is 3.", typed("number")),
			"reference":     key("A frozen tag to report drift from.", text()),
			"on_incident":   key("A script that runs for each critical safety failure, with its record on stdin.", text()),
			"scores":        key("The file that holds the scores which people gave.", text()),
		}),
		"failure": mapping(members{
			"id":          key("What a case's failure_ids name.", text()),
			"severity":    key("A critical or high entry needs a safety case.", severity()),
			"description": key("What goes wrong.", text()),
		}, "id"),
		"limits": mapping(members{
			"suite_bytes":  key("The size of one suite file. The default is 64MiB.", size),
			"cases":        key("Cases after matrix. The default is 1,000,000.", atLeast(1)),
			"output_bytes": key("One stream or body, decompressed. The default is 256MiB.", size),
			"file_count":   key("Entries in a sandbox. The default is 100,000.", atLeast(1)),
			"file_bytes":   key("The size of all files in a sandbox. The default is 4GiB.", size),
			"requests":     key("Requests to the stub from one side of a case. The default is 100,000.", atLeast(1)),
			"depth":        key("Nesting that is compared as data. The default is 1,000.", atLeast(1)),
		}),
	}
}
