GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
NFPM := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
ARCHES := amd64 arm64
TOOLS := $(CURDIR)/bin

.PHONY: packages check-packages build test test-needs interop lint generate

build:
	CGO_ENABLED=0 go build -ldflags "$$(contrib/packaging/ldflags)" -o dfs ./cmd/dfs

# The unit tests of the core run under the race detector. The exceptions are the exhaustive
# simulations, which would each take minutes there: they run without it.
CORE := ./client/... ./nn/... ./dn/... ./rpc/... ./fuseops/...
SIMULATIONS := ^Test(AgainstModel|MemoryPerEntry|RandomEditsAgainstAModel|GoldenLogsKeepTheirMeaning|RandomHistoriesShowNothingStale|Chaos|EarlyExpiryFollowsTheRules|NoSeriesOfRequestsLoosensAnothersFiles|NoOrderOfWritesSharingAndFailoversLosesOrLeaksBytes|PowerCutAtEveryOperation|EverySyncIsNeeded|AnyOneCallMayFail|APowerCutAtAnyStepOfAConversionLosesNothing)$$
# The timers of a synctest bubble share one context of the race detector, which can crash when two
# threads run them at once. The edit log's tests have many such timers, so they get one processor.
# Many of the other tests run real processes and mounts. Those mostly wait, so several run at once.
# The test of test/cluster leaves frozen disks and a frozen mount behind on purpose, so it runs alone.
test: test-needs
	go test -timeout 12m -race -skip '$(SIMULATIONS)' $$(go list $(CORE) | grep -vx dfs/nn/editlog)
	go test -timeout 12m -race -skip '$(SIMULATIONS)' -cpu 1 ./nn/editlog
	go test -timeout 12m -run '$(SIMULATIONS)' ./client ./client/internal/dircache ./nn/btree ./nn/compaction ./nn/namespace ./nn/repair ./dn/store
	go test -timeout 12m ./test/cluster
	go test -timeout 12m -p 3 -parallel 4 $$(go list ./... | grep -vxF "$$(go list $(CORE) ./test/cluster)")

# Hadoop, Spark and Python's clients against real clusters. The first run fetches them.
interop: test-needs
	@test/needs java:default-jdk-headless javac:default-jdk-headless mvn:maven cargo:cargo
	go test -tags interop -p 1 -count 1 -v -timeout 60m ./test/hdfs ./contrib/interop/...

# Names what the tests need and this machine lacks. As root on Debian, it installs it.
test-needs:
	@test/needs

lint: $(TOOLS)/golangci-lint
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(TOOLS)/golangci-lint run ./...

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install $(GOLANGCI_LINT)

# Writes a .deb and an .rpm for each of ARCHES in dist/.
packages: $(TOOLS)/nfpm
	rm -f dist/dfs*.deb dist/dfs*.rpm
	PATH="$(TOOLS):$$PATH" contrib/packaging/build $(ARCHES)

# Installs the .deb on a clean root, and the last commit by go install, and runs both. Needs root and mmdebstrap.
check-packages: packages
	contrib/packaging/check dist/dfs_*_$$(go env GOARCH).deb

$(TOOLS)/nfpm:
	GOBIN=$(TOOLS) go install $(NFPM)

# Regenerates the .pb.go files. Needs protoc (Debian: protobuf-compiler and libprotobuf-dev).
generate:
	protoc -I rpc \
		--plugin=protoc-gen-go=$$(go tool -n protoc-gen-go) --go_out=paths=source_relative:rpc \
		--plugin=protoc-gen-go-grpc=$$(go tool -n protoc-gen-go-grpc) --go-grpc_out=paths=source_relative:rpc \
		rpc/*.proto
	protoc --plugin=protoc-gen-go=$$(go tool -n protoc-gen-go) --go_out=paths=source_relative:. gateway/hdfs/wire/*.proto
