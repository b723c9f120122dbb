# imported without a file that they name, which is not here or lies above this folder: line 9
# left out, as they do not call notes (choose another with --program): line 14
# credentials were not written; set these variables to run the cases: API_KEY, AUTHORIZATION, NOTES_TOKEN, PASSWORD, TOKEN
program: notes
secrets: [API_KEY, AUTHORIZATION, NOTES_TOKEN]
cases:
  - id: add-title-two-words-010
    args: [add, --title, two words, "010"]
  - id: add-title-two-words-010-2
    args: [add, --title, two words, "010"]
  - id: import-items-csv-config-items-csv
    args: [import, items.csv, --config=items.csv]
    files:
      items.csv: {file: items.csv}
  - id: add
    args: [add]
    stdin: {file: items.csv}
  - id: list-password-api-key-H-Authorization-Bearer
    args:
      - list
      - --password
      - ${{ env.PASSWORD }}
      - --api-key=${{ env.API_KEY }}
      - -H
      - "Authorization: Bearer ${{ env.AUTHORIZATION }}"
    env: {NOTES_TOKEN: "${{ env.NOTES_TOKEN }}", COLOR: "no"}
  - id: echo-it-s-notes-add-token-out-txt
    shell: echo "it's" | notes add --token '${{ env.TOKEN }}' > out.txt
  - id: notes-list-md
    shell: notes list *.md
  - id: notes-add-END-milk-END
    shell: |
      notes add <<END
      milk
      END
  - id: version
    args: [--version]
  - id: show
    args: [show, "$${{ id }}"]
