# One set of build flags everywhere: each other set compiles go-netbox anew, which takes minutes.
export CGO_ENABLED := 0

LAB := deploy/lab/lab.sh
# The real-NetBox suite empties these labs, and never the one of "make lab".
TEST_LABS ?= test1 test2
comma := ,
# The daemon's stories that run under the race detector.
RACE_DAEMON := Webhook|Reload|ComesBack|Stuck
# "make lint" vets. Vetting here too would analyse go-netbox a second time.
TEST := go test -vet=off -timeout $(or $(TIMEOUT),90m) $(TEST_FLAGS)
# The race detector needs cgo. go-netbox is generated and shares nothing, so it is compiled bare, which is far quicker.
RACE := -race -gcflags='github.com/netbox-community/go-netbox/v4=-race=false -N -l -dwarf=false'
# The stories of the daemon's passes, and of clusters, nodes and requests side by side.
RACE_STORIES := Daemon|Woken|AheadOfThePass|Witness|Remembered|CommitsLate|TwoClusters|ClustersKeep|AClusterThatHangs|HungNode|EntryNode|WhileAFullPass|ShareTheirLook

.PHONY: help build lab-tool demo test test-race test-race-netbox test-netbox test-long fuzz lint generate screenshot bench dist lab lab-down

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-17s %s\n", $$1, $$2}' Makefile

build: ## Build bin/pvebox
	go build -o bin/pvebox ./cmd/pvebox

lab-tool:
	go build -o bin/pvebox-lab ./cmd/pvebox-lab

demo: build lab-tool ## Show pvebox at work on simulators; needs only Go
	@bin/pvebox-lab demo

test: ## Run every test that needs only Go
	$(TEST) ./...

test-race test-race-netbox: export CGO_ENABLED := 1

test-race: ## Run the tests of all that is concurrent under the race detector
	$(TEST) $(RACE) ./internal/engine ./internal/daemon ./internal/metrics ./internal/netbox ./internal/proxmox ./internal/transport
	$(TEST) $(RACE) -run '$(RACE_STORIES)' ./internal/lab/stories/scenario

test-race-netbox: ## Run the daemon under the race detector, on a real NetBox
	go build $(RACE) -o bin/pvebox-race ./cmd/pvebox
	PVEBOX_TEST_NETBOX=real PVEBOX_TEST_BINARY=$(CURDIR)/bin/pvebox-race \
		$(TEST) $(RACE) -count=1 -run '$(RACE_DAEMON)' ./internal/lab/stories/daemon

test-netbox: build ## Run the stories with the built program on a real NetBox
	@trap 'for lab in $(TEST_LABS); do PVEBOX_LAB_NAME=$$lab $(LAB) down; done' EXIT; \
	export PVEBOX_TEST_NETBOX=real; \
	$(LAB) prepare && \
	PVEBOX_TEST_BINARY=$(CURDIR)/bin/pvebox PVEBOX_TEST_LABS=$(subst $() ,$(comma),$(TEST_LABS)) \
		$(TEST) -count=1 -p 1 ./internal/lab/stories/... && \
	PVEBOX_LAB_NAME=$(firstword $(TEST_LABS)) PVEBOX_LAB_WORKER=0 $(LAB) reset && . .lab/$(firstword $(TEST_LABS)).env && \
		$(TEST) -count=1 -run 'TestConformance/.*/real' ./internal/lab/nbsim

test-long: ## The same, with kill -9 after every write
	PVEBOX_TEST_LONG=1 $(MAKE) test-netbox TIMEOUT=4h

fuzz: ## Fuzz every parser; FUZZ_TIME=5m for each
	deploy/lab/fuzz.sh

lint: ## Run the linters
	go vet ./...
	golangci-lint run
	shellcheck -x .ci/run $$(git ls-files '*.sh')

generate: ## Write the generated pages of docs/ anew
	go test -vet=off ./internal/resource/reference ./internal/doctor ./internal/config ./internal/definition \
		./internal/metrics ./internal/cli -run PageIsCurrent -update

screenshot: build lab-tool ## Take the manual's picture of the status page anew; needs chromium
	bin/pvebox-lab screenshot docs/pictures/status-page.png

bench: build lab-tool ## Measure pvebox against NetBox's own speed and other tools
	bin/pvebox-lab bench $(BENCH_FLAGS)

dist: ## Build the archives and the .deb into dist/
	deploy/package/dist.sh

lab: ## Start a real NetBox on loopback, and write .lab/env
	$(LAB) up

lab-down: ## Stop it
	$(LAB) down
