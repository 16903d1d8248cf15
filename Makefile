GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
TOOLS := $(CURDIR)/bin

.PHONY: build test test-needs lint generate

build:
	CGO_ENABLED=0 go build -o dfs ./cmd/dfs

# Many tests run real processes and mounts, and some act as other users.
test: test-needs
	go test -timeout 12m ./...

# Names what the tests need and this machine lacks. As root on Debian, it installs it.
test-needs:
	@test/needs

lint: $(TOOLS)/golangci-lint
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(TOOLS)/golangci-lint run ./...

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install $(GOLANGCI_LINT)

# Regenerates rpc/*.pb.go. Needs protoc (Debian: protobuf-compiler).
generate:
	protoc -I rpc \
		--plugin=protoc-gen-go=$$(go tool -n protoc-gen-go) --go_out=paths=source_relative:rpc \
		--plugin=protoc-gen-go-grpc=$$(go tool -n protoc-gen-go-grpc) --go-grpc_out=paths=source_relative:rpc \
		rpc/*.proto
