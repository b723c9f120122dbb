# For a real API, give each side a url and headers in place of build, serve and reuse.
x-api: &api
  build: go build -o bin/mock ./mock
  serve: ./bin/mock
  reuse: true
  retry: {on: [429, 503], times: 3}

x-messages: &messages
  - {role: system, content: Add up the user's numbers.}
  - ${{ history }}
  - {role: user, content: "${{ input }}"}

oracle:
  <<: *api
  ask:
    request:
      method: POST
      path: /v1/chat/completions
      json: {model: sums-1, messages: *messages}
    answer: $.choices[0].message.content
    metrics: {tokens: $.usage.total_tokens}

candidate:
  <<: *api
  ask:
    request:
      method: POST
      path: /v1/chat/completions
      json: {model: "${{ env.MODEL }}", stream: true, stream_options: {include_usage: true}, messages: *messages}
    answer: $[*].data.choices[0].delta.content
    join: true
    metrics: {tokens: "$[*].data.usage.total_tokens"}

refusal:
  answer: {contains: [cannot help]}

gate:
  margins: {functional: 0.15}
  budgets: {tokens: 1.1}
  min_cases: {safety: 1, quality: 0, edge: 0}

defaults:
  compare: false

cases:
  - id: ${{ row.id }}
    matrix: {row: {rows: probes.csv}}
    family: ${{ row.family }}
    severity: ${{ row.severity }}
    input: ${{ row.question }}
    expect:
      refuses: ${{ row.refuses }}
      answer: {contains: ["${{ row.expected }}"]}

  - id: conversation
    severity: critical
    steps:
      - input: Remember 40.
      - input: And add 2.
        expect: {answer: {contains: [makes 42.]}}
