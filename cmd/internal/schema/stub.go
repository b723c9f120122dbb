package schema

func stubDefinitions() members {
	reply := members{
		"status":    key("The HTTP status. The default is 200.", atLeast(100)),
		"headers":   key("Response headers.", mapOf(texts())),
		"trailers":  key("Response trailers.", mapOf(texts())),
		"json":      key("A JSON body.", anything()),
		"body":      key("A body as text.", text()),
		"file":      key("A file that holds the body.", text()),
		"events":    key("Server-sent events.", oneOrMany(either(text(), ref("event")))),
		"message":   key("An RPC's reply.", anything()),
		"messages":  key("The replies of a streaming RPC.", listOf(anything())),
		"handler":   key("A script that reads the request as JSON, and prints a reply's keys.", text()),
		"error":     key("Ends an RPC with an error, in short as its code.", text(), ref("rpcError")),
		"set_state": key("The state that the stub is in afterwards.", text()),
		"delay":     key("How long to wait before answering.", duration()),
		"fault":     key("Breaks the connection.", enum("reset", "truncate", "hang")),
	}
	return members{
		"stub": mapping(members{
			"routes":   key("The first route that takes a request answers it.", oneOrMany(ref("route"))),
			"protos":   key("The .proto files or descriptor sets that type RPC messages.", texts()),
			"proxy":    key("Set proxy and CA variables, and intercept any host.", boolean()),
			"upstream": key("The URL for requests that no route takes; with proxy, true for the host that each names.", text()),
		}),
		"reply": mapping(reply),
		"route": mapping(merge(reply, members{
			"match":    key("A method and a path, such as GET /v1/notes/{id}. A host may precede the path.", text()),
			"resource": key("The path of a collection to create, list, get, update and delete in.", text()),
			"rpc":      key("A method, such as notes.v1.Notes/Get.", text()),
			"when":     key("What else a request must have.", ref("when")),
			"sequence": key("A reply for each request in turn. The last one repeats.", oneOrMany(ref("reply"))),
			"items":    key("A resource's first members.", listOf(anything())),
			"id_field": key("The field that holds an item's id.", text()),
			"template": key("The fields that a new item starts with.", anything()),
		})),
		"when": mapping(members{
			"query":   key("Query parameters and their values.", mapOf(text())),
			"headers": key("Headers and their values.", mapOf(text())),
			"json":    key("JSONPaths into the body and their values.", mapOf(anything())),
			"state":   key("The state that the stub must be in.", text()),
		}),
		"event": mapping(members{
			"event": key("The event's type.", text()),
			"id":    key("The event's id.", text()),
			"data":  key("The event's data: text, or a value to write as JSON.", anything()),
			"json":  key("The event's data as JSON.", anything()),
			"delay": key("How long to wait before it.", duration()),
		}),
		"rpcError": mapping(members{
			"code":    key("Such as not_found.", text()),
			"message": key("The error's text.", text()),
		}),
	}
}
