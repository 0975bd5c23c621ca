SANDBOX ?= .sandbox
VERSION ?= $(shell sed -n 's/^appVersion: *//p' deploy/helm/pawl/Chart.yaml)

# The last release, which apidiff and test-upgrade hold this build against.
RELEASE := fb9c1b5
RELEASE_DIR := bin/release-$(RELEASE)

export CGO_ENABLED := 0

MODULES := proto pkg internal services cmd/pawl deploy/sandbox test
SERVICES := intake generator status liveness reports cleanup
SERVICE_BINARIES := $(SERVICES:%=bin/pawl-%)
SANDBOX_BINARIES := bin/control-plane bin/nats-server $(SERVICE_BINARIES)
TOOLS := bin/kubectl bin/helm bin/nats bin/chainsaw

LDFLAGS := -s -w -X pawl/pkg/api.Version=$(VERSION)
KUBERNETES = $(shell awk '$$1 == "k8s.io/kubernetes" { print $$2 }' deploy/sandbox/go.mod)
KUBERNETES_LDFLAGS = -s -w $(addprefix -X k8s.io/component-base/version.,gitVersion=$(KUBERNETES) gitMajor=1 gitMinor=$(word 2,$(subst ., ,$(KUBERNETES))))

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# Images take their binaries from bin/ if those suit, and otherwise from a folder of their own in it.
BIN := bin
ARCH ?= $(shell go env GOHOSTARCH)
CROSS = GOOS=linux GOARCH=$(ARCH)
IMAGE_BIN = $(if $(filter linux/$(ARCH),$(shell go env GOHOSTOS)/$(shell go env GOHOSTARCH)),bin,bin/linux-$(ARCH))

# The race detector needs a C compiler. RACE=0 turns it off, and RACE=all also builds the services with it.
RACE ?= $(shell command -v "$$(go env CC)" >/dev/null 2>&1 && echo 1 || echo 0)
GO_TEST = go test -vet=off -timeout 45m
UNIT_TEST = $(if $(filter 0,$(RACE)),$(GO_TEST),CGO_ENABLED=1 $(GO_TEST) -race)
SERVICE_BUILD = $(if $(filter all,$(RACE)),CGO_ENABLED=1 go build -race,go build)

# flag is "-NAME 'VALUE'", or nothing if the value is empty.
flag = $(if $(2),$(1) '$(2)')

.PHONY: help build tools up down demo test test-unit test-e2e lint generate conformance chaos bench FORCE
.PHONY: images compose-up compose-down test-compose dist apidiff test-upgrade test-move test-signers test-node test-compose-v2

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' Makefile

build: bin/pawl $(SERVICE_BINARIES) ## Build bin/pawl and the services

tools: $(TOOLS) ## Build kubectl, helm, nats and chainsaw into bin/

demo: $(SANDBOX_BINARIES) bin/pawl ## Start a sandbox, show the main job working, and stop
	@go run ./test/demo

up: $(SANDBOX_BINARIES) bin/sandbox ## Start a sandbox in the background (SANDBOX=dir, VALUES=file)
	@bin/sandbox up --dir '$(SANDBOX)' $(call flag,--values,$(VALUES))

down: bin/sandbox ## Stop the sandbox and discard it
	@bin/sandbox down --dir '$(SANDBOX)'

test: test-unit test-e2e ## Run the unit and end-to-end tests (RACE=0|1|all)

test-unit: bin/control-plane bin/nats-server ## Run only the unit tests
	$(UNIT_TEST) $(patsubst %,./%/...,$(filter-out test deploy/sandbox,$(MODULES)))
	$(GO_TEST) ./deploy/sandbox/...

test-e2e: $(SANDBOX_BINARIES) ## Run only the tests that need a sandbox (RUN=pattern)
	$(GO_TEST) -count=1 -p 1 -parallel 8 $(call flag,-run,$(RUN)) ./test/...

test-upgrade: bin/pawl $(SANDBOX_BINARIES) bin/helm bin/kubectl $(RELEASE_DIR)/built ## Upgrade from the last release and roll back, and check its state and names (RUN=pattern)
	PAWL_RELEASE=$(RELEASE_DIR) $(GO_TEST) -count=1 -v $(call flag,-run,$(RUN)) ./test/upgrade

test-move: bin/pawl $(SANDBOX_BINARIES) bin/helm bin/kubectl ## Follow the migration guide there and back, on Kyverno's CRDs (CORPUS=dir)
	PAWL_MOVE_CORPUS='$(abspath $(or $(CORPUS),../shared/corpus))' $(GO_TEST) -count=1 -v -run 'TestMove|TestKyvernosFields' ./test/chart

test-node: bin/sandbox ## Test the chart on a real kubelet; needs Linux, root and Docker (RUN=pattern)
	@bin/sandbox node-check
	@$(MAKE) --silent bin/pawl bin/kubectl bin/helm bin/nats bin/control-plane bin/node/pause.tar bin/node/current.tar bin/node/release.tar
	PAWL_RELEASE=$(RELEASE_DIR) $(GO_TEST) -timeout 90m -count=1 -v $(call flag,-run,$(RUN)) -exec "'$(CURDIR)/bin/sandbox' node --root '$(CURDIR)' --" ./test/node

test-signers: bin/cosign bin/notation ## Verify images that the real cosign and notation sign on loopback
	PAWL_SIGNERS=$(CURDIR)/bin $(GO_TEST) -count=1 -v -run TheReal ./internal/images

lint: bin/golangci-lint bin/helm ## Check the Go code and the chart
	bin/golangci-lint run $(MODULES:%=./%/...)
	cd tools && GOWORK=off ../bin/golangci-lint run ./...
	cd tools/apidiff && GOWORK=off ../../bin/golangci-lint run ./...
	bin/helm lint --strict --quiet deploy/helm/pawl

apidiff: bin/apidiff $(RELEASE_DIR)/go.work ## Check that the last release's exported Go API still holds
	bin/apidiff $(RELEASE_DIR) .

generate: ## Rewrite the generated files
	go run ./proto/generate
	GOWORK=off go run -C tools ./chartdoc ../deploy/helm/pawl
	GOWORK=off go run -C tools ./crdschema ..

conformance: bin/pawl $(SANDBOX_BINARIES) bin/kubectl bin/chainsaw ## Run Kyverno's test cases (CORPUS, RUNNER, GROUP, FILTER, JOBS, ARGS)
	go run ./test/conformance $(call flag,-corpus,$(CORPUS)) $(call flag,-runner,$(RUNNER)) $(call flag,-group,$(GROUP)) $(call flag,-filter,$(FILTER)) $(call flag,-jobs,$(JOBS)) $(ARGS)

chaos: $(SANDBOX_BINARIES) ## Inject faults and check that no work is lost (ARGS=flags)
	go run ./test/chaos $(ARGS)

bench: $(SANDBOX_BINARIES) ## Measure speed, writes and memory (ARGS=flags)
	go run ./test/bench $(ARGS)

images: ## Build the container images, pulling nothing (REGISTRY=host/path, ARCH=amd64|arm64)
	@$(CROSS) $(MAKE) --silent BIN=$(IMAGE_BIN) $(addprefix $(IMAGE_BIN)/,control-plane nats-server sandbox healthcheck reloader $(SERVICES:%=pawl-%))
	@REGISTRY='$(REGISTRY)' deploy/images.sh $(IMAGE_BIN) $(ARCH) $(VERSION) $(SERVICES) nats sandbox

compose-up: images bin/sandbox ## Start a sandbox in containers (COMPOSE_PROFILES=cluster for three NATS nodes)
	@bin/sandbox compose-up --dir '$(SANDBOX)' $(call flag,--values,$(VALUES))

compose-down: bin/sandbox ## Remove those containers and their volumes
	@bin/sandbox compose-down --dir '$(SANDBOX)'

test-compose: images bin/sandbox ## Test the sandbox in containers; needs Docker
	PAWL_TEST_COMPOSE=1 $(GO_TEST) -count=1 -v $(call flag,-run,$(RUN)) ./test/compose

test-compose-v2: bin/compose/docker-compose ## The same with Compose v2, built from source if Docker lacks it
	@PATH="$(CURDIR)/bin/compose:$$PATH" $(MAKE) test-compose

dist: bin/helm ## Put the CLI's archives, the packaged chart and checksums into dist/ (PLATFORMS='linux/amd64 ...')
	@LDFLAGS='$(LDFLAGS)' deploy/dist.sh '$(DIST)' $(VERSION) $(PLATFORMS)

# Go decides whether these are out of date.
bin/pawl: FORCE | bin
	@go build -ldflags '$(LDFLAGS)' -o $@ ./cmd/pawl

$(SERVICES:%=$(BIN)/pawl-%): $(BIN)/pawl-%: FORCE | bin
	@$(SERVICE_BUILD) -ldflags '$(LDFLAGS)' -o $@ ./services/$*

$(BIN)/sandbox $(BIN)/healthcheck $(BIN)/reloader: $(BIN)/%: FORCE | bin
	@go build -ldflags '$(LDFLAGS)' -o $@ ./deploy/sandbox/cmd/$*

bin/apidiff: FORCE | bin
	@GOWORK=off go build -C tools/apidiff -ldflags '-s -w' -o ../../$@ .

# These take long even to check, so make decides.
$(BIN)/control-plane: deploy/sandbox/go.mod deploy/sandbox/cmd/control-plane/main.go | bin
	@echo 'Building etcd and the Kubernetes control plane.'
	@go build -ldflags '$(KUBERNETES_LDFLAGS)' -o $@ ./deploy/sandbox/cmd/control-plane

package.kubectl := k8s.io/kubernetes/cmd/kubectl
package.helm := helm.sh/helm/v4/cmd/helm
package.nats := github.com/nats-io/natscli/nats
package.chainsaw := github.com/kyverno/chainsaw
package.nats-server := github.com/nats-io/nats-server/v2

$(addprefix $(BIN)/,$(notdir $(TOOLS)) nats-server): $(BIN)/%: tools/go.mod | bin
	@echo 'Building $*.'
	@GOWORK=off go build -C tools -ldflags '$(KUBERNETES_LDFLAGS)' -o ../$@ $(package.$*)

package.cosign := github.com/sigstore/cosign/v3/cmd/cosign
package.notation := github.com/notaryproject/notation/cmd/notation

bin/cosign bin/notation: bin/%: tools/signers/go.mod | bin
	@echo 'Building $*.'
	@GOWORK=off go build -C tools/signers -ldflags '-s -w' -o ../../$@ $(package.$*)

bin/compose/docker-compose: tools/compose/go.mod | bin
	@echo 'Building Compose v2.'
	@GOWORK=off go build -C tools/compose -ldflags '-s -w' -o ../../$@ github.com/docker/compose/v2/cmd

bin/node/pawl-pause: tools/node/go.mod $(wildcard tools/node/*/main.go) | bin
	@echo 'Building the kubelet, the scheduler, kube-proxy and CoreDNS.'
	@GOWORK=off go build -C tools/node -ldflags '$(KUBERNETES_LDFLAGS)' -o ../../$(@D)/ tool ./...
	@mv $(@D)/pause $@

# The node imports every archive in bin/node. Nothing listens at this registry, so a stray pull fails on its loopback.
node-images = mkdir -p $(@D) && ARCHIVE=$@ REGISTRY=localhost:5000/$(basename $(@F)) deploy/images.sh $(1) $(ARCH) $(2) $(3)
release-version = $$(sed -n 's/^appVersion: *//p' $(RELEASE_DIR)/deploy/helm/pawl/Chart.yaml)

bin/node/pause.tar: bin/node/pawl-pause | bin/healthcheck
	@cp bin/healthcheck $(@D)
	@$(call node-images,$(@D),1,pause)

bin/node/current.tar: $(SERVICE_BINARIES) bin/nats-server bin/reloader bin/healthcheck
	@$(call node-images,bin,$(VERSION),$(SERVICES) nats)

bin/node/release.tar: $(RELEASE_DIR)/built | bin/reloader bin/healthcheck
	@$(MAKE) --silent -C $(RELEASE_DIR) bin/nats-server
	@cp bin/reloader bin/healthcheck $(RELEASE_DIR)/bin
	@$(call node-images,$(RELEASE_DIR)/bin,$(release-version),$$(ls $(RELEASE_DIR)/bin | sed -n 's/^pawl-//p') nats)

bin/golangci-lint: tools/lint/go.mod | bin
	@echo 'Building golangci-lint.'
	@GOWORK=off go build -C tools/lint -ldflags '-s -w' -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

# The release's files. They are moved into place whole, so that an interrupted run leaves nothing to be taken for them.
$(RELEASE_DIR)/go.work: | bin
	@git cat-file -e '$(RELEASE)^{commit}' || { echo 'This needs commit $(RELEASE). In a shallow clone, run git fetch --unshallow.' >&2; exit 1; }
	@rm -rf $(@D) $(@D).new && mkdir -p $(@D).new/bin
	@git archive $(RELEASE) | tar -x -C $(@D).new
	@mv $(@D).new $(@D)

$(RELEASE_DIR)/built: $(RELEASE_DIR)/go.work
	@echo 'Building the last release.'
	@$(MAKE) --silent -C $(@D) build RACE=0
	@touch $@

bin:
	@echo 'The first build downloads its modules. With the control plane it takes up to 15 minutes on 2 cores. Later builds take seconds.'
	@mkdir -p $@
