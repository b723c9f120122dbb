# imported without an uploaded file's content, which the recording lacks: entry 5
# left out, for a credential in a binary body: entry 8
# left out, as not plain HTTP requests: entry 11
# left out, as WebSocket connections, for which you can write "websocket" steps: entry 12
# credentials were not written; set these variables to run the cases: ACCESS_TOKEN, API_KEY, API_KEY_2, BASIC_AUTH, CLIENT_SECRET, COOKIE, CSRF, PASSWORD, PASSWORD_2, RESET_TOKEN, SIG, TOKEN
secrets:
  - ACCESS_TOKEN
  - API_KEY
  - API_KEY_2
  - BASIC_AUTH
  - CLIENT_SECRET
  - COOKIE
  - CSRF
  - PASSWORD_2
  - RESET_TOKEN
  - SIG
  - TOKEN
cases:
  - id: post-login
    tags: [api.example.test]
    request:
      method: POST
      path: /login
      form: {user: ann, password: "${{ env.PASSWORD }}"}
    recorded: {status: 200}
  - id: get-v1-notes
    tags: [api.example.test]
    request:
      method: GET
      path: /v1/notes
      query: {q: a b, tag: [x, "y"], api_key: "${{ env.API_KEY }}", page_token: p2}
      headers:
        authorization: Bearer ${{ env.ACCESS_TOKEN }}
        accept: application/json
        Cookie: ${{ env.COOKIE }}
    recorded: {status: 200}
  - id: post-v1-notes
    tags: [api.example.test]
    request:
      method: POST
      path: /v1/notes
      headers: {X-Api-Key: "${{ env.API_KEY_2 }}", Cookie: "${{ env.COOKIE }}"}
      json:
        title: $${{ not mine }}
        "n": 9007199254740993
        max_tokens: 100
        auth: {clientSecret: "${{ env.CLIENT_SECRET }}"}
        note: uses ${{ env.ACCESS_TOKEN }}
        link: https://x.test/?sig=${{ env.SIG }}
    recorded: {status: 200}
  - id: get-reset
    tags: [api.example.test]
    request: GET /reset/${{ env.RESET_TOKEN }}?raw&token=${{ env.TOKEN }}
    recorded: {status: 200}
  - id: post-upload
    tags: [api.example.test]
    request:
      method: POST
      path: /upload
      multipart:
        title: Plan
        csrf: ${{ env.CSRF }}
        doc: {text: "", filename: a.txt, content_type: text/plain}
    recorded: {status: 200}
  - id: put-v1-a-2Fb
    tags: [api.example.test]
    request:
      method: PUT
      path: /v1/a%2Fb
      headers: {Authorization: "Basic ${{ env.BASIC_AUTH }}", Content-Type: text/xml}
      body: "<r><Password>${{ env.PASSWORD_2 }}</Password><n>1</n></r>"
    recorded: {status: 200}
  - id: put-blob
    tags: [api.example.test]
    request:
      method: PUT
      path: /blob
      headers: {Content-Type: application/octet-stream}
      body: {base64: AP8=}
    recorded: {status: 200}
  - id: post-form
    tags: [api.example.test]
    request:
      method: POST
      path: /form
      headers: {Cookie: "${{ env.COOKIE }}"}
      form: {count: "3"}
    recorded: {status: 200}
