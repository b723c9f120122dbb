GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS = -X github.com/lockstep/lockstep/runner.version=$(VERSION)
BUILD = CGO_ENABLED=0 $(GO) build -trimpath
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

# The race detector needs cgo, and so a C compiler.
RACE ?= $(shell command -v "$$($(GO) env CC)" >/dev/null 2>&1 && [ "$$($(GO) env CGO_ENABLED)" = 1 ] && echo -race)

.PHONY: build test quick api demo lint bench dist clean

build:
	$(BUILD) -ldflags '$(LDFLAGS)' -o bin/lockstep ./cmd/lockstep

test:
	GORACE=atexit_sleep_ms=0 $(GO) test $(RACE) -timeout 30m ./...

# For daily use, in under a minute. It leaves out the race detector, the packages that take longest, and most scripts.
SLOW = cmd/lockstep|cmd/locksteptest|cmd/internal/(explore|report)|runner/internal/sandbox|selftest
quick:
	$(GO) test $$($(GO) list ./... | grep -Ev '/lockstep/($(SLOW))$$|/lockstep/examples/')
	$(GO) test ./cmd/lockstep -run 'TestRelease|TestLayers|TestDocLinks|TestCommandReference'

api:
	GO=$(GO) .ci/api/check

# The port has planted differences, so the demo passes when the run finds one on every channel.
demo: build
	@echo '== The original against its port'
	bin/lockstep run examples/notes --json bin/demo.json --html bin/demo.html; test $$? -eq 1
	@for channel in exit stdout stderr files traffic; do \
		grep -q "\"channel\": *\"$$channel\"" bin/demo.json || { echo "no difference on $$channel"; exit 1; }; \
	done
	@echo; echo '== Would this suite catch a bug?'
	bin/lockstep selftest examples/notes
	@echo; echo 'All five planted differences were found. bin/demo.html shows them side by side.'

lint:
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	$(GO) vet ./... ./.ci/api
	$(GO) tool staticcheck ./... ./.ci/api

bench: build
	$(GO) run ./cmd/internal/bench -lockstep bin/lockstep $(BENCH)

dist:
	rm -f $(DIST)/lockstep_*.tar.gz $(DIST)/SHA256SUMS
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=lockstep_$(VERSION)_$${os}_$$arch; \
		mkdir -p $(DIST)/$$name; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -ldflags '-s -w $(LDFLAGS)' -o $(DIST)/$$name/lockstep ./cmd/lockstep; \
		cp -R LICENSE README.md docs $(DIST)/$$name; \
		tar -C $(DIST) -czf $(DIST)/$$name.tar.gz $$name; \
		rm -r $(DIST)/$$name; \
	done
	cd $(DIST) && if command -v sha256sum >/dev/null; then sha256sum *.tar.gz; else shasum -a 256 *.tar.gz; fi > SHA256SUMS

clean:
	rm -rf bin dist examples/*/bin
