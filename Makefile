export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -s -w -X main.version=$(VERSION)

.PHONY: build test test-crds test-race mutate sim demo bench lint dist images clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

# The servers are fetched first, so that test binaries running side by side do not each do it.
test:
	hack/schemas.sh
	assets=$$(hack/servers.sh) && KUBEBUILDER_ASSETS=$$assets go test -count=1 -timeout 30m ./...
	@[ -n "$$GITSYNC_TEST_CRDS" ] || \
	  echo "Left out: the tests that need HyperShift's current CRDs. To run them, set GITSYNC_TEST_CRDS and run make test-crds."
	@[ -n "$$GITSYNC_TEST_GITEA" ] || command -v gitea >/dev/null || \
	  echo "Left out: the tests against a real Gitea. To run them, put gitea on PATH or set GITSYNC_TEST_GITEA to its binary."
	@command -v chromium >/dev/null || \
	  echo "Left out: the test of the status page in a browser. To run it, put chromium on PATH."
	@command -v promtool >/dev/null || \
	  echo "Left out: the test of the alerts. To run it, put promtool on PATH."
	@command -v buildah >/dev/null && unshare --mount true 2>/dev/null || \
	  echo "Left out: the test of the images. To run it, be root and put buildah on PATH."
	@command -v ssh-keygen >/dev/null || \
	  echo "Left out: the test of commits that git itself signed. To run it, put ssh-keygen on PATH."
	@reason=$$(hack/node-root.sh --check 2>&1) || \
	  echo "Left out: the tests of the node agent under systemd. They $$reason."

# Runs only the tests that need HyperShift's current CRDs, or that check more with them.
test-crds:
	hack/test-crds.sh

# These end-to-end tests have the service write in parallel, deliver, roll pools and hand over its lease.
RACE_TESTS := TestSlots TestOneReplicaWritesAndTheOtherTakesOver TestOneCommitRotatesThePullSecretOfAFleet \
  TestARolloutWaitsForThePayloadOfItsCommit TestASilentRegistryHoldsOnlyItsOwnCluster \
  TestCorrectingDriftThatRollsWaitsForApproval
space := $() $()

# It is gitsync that runs under the detector there. A test fails if gitsync's output has a report.
test-race:
	CGO_ENABLED=1 go test -race -count=1 ./internal/controller/...
	CGO_ENABLED=1 go build -race -ldflags '$(LDFLAGS)' -o bin/race/ ./cmd/gitsync
	assets=$$(hack/servers.sh) && KUBEBUILDER_ASSETS=$$assets \
	  go test -count=1 -v ./test/e2e -run '^($(subst $(space),|,$(RACE_TESTS)))$$' -binary '$(CURDIR)/bin/race/gitsync'

# make mutate ONLY='rollout\.Stages' plants bugs only in the functions that match.
mutate:
	go run ./hack/mutate -only '$(ONLY)'

# make demo STAY=1 keeps everything up until Ctrl-C.
demo: build
	go run ./test/demo $(if $(STAY),-stay)

bench: build
	go run ./test/bench $(BENCHFLAGS)

# The linter's cache keeps absolute paths but is keyed by content. Shared between checkouts, it replays the findings of
# another one, whose nolint comments it can no longer read once that checkout is gone.
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gitsync-dev/lint$(CURDIR)
lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "Run gofmt on: $$unformatted"; exit 1; }
	go build ./...
	go vet ./...
	golangci-lint run

dist:
	VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' hack/dist.sh

# make images BASE=docker.io/library/alpine:3.22 gives gitsync's image the shell that a CI job needs.
ARCH ?= $(shell go env GOARCH)
images:
	GOOS=linux GOARCH=$(ARCH) go build -ldflags '$(LDFLAGS)' -o bin/linux_$(ARCH)/ ./cmd/...
	hack/images.sh bin/linux_$(ARCH) $(ARCH) $(VERSION) bin

clean:
	rm -rf bin dist

# Plays HISTORIES histories in memory, REAL against an API server and the built binary, and ROTATIONS of credentials,
# each from the seed SEED on.
HISTORIES ?= 10000
REAL ?= 20
ROTATIONS ?= 1000
SEED ?= 1
sim:
	go test -count=1 -timeout 0 -v ./test/sim -run TestNoHistory -histories $(HISTORIES) -real $(REAL) -seed $(SEED) $(SIMFLAGS)
	go test -count=1 -timeout 0 -v ./test/sim/rotation -run TestNoHistory -histories $(ROTATIONS) -seed $(SEED) $(SIMFLAGS)
