.PHONY: generate

# Regenerates rpc/*.pb.go. Needs protoc (Debian: protobuf-compiler).
generate:
	protoc -I rpc \
		--plugin=protoc-gen-go=$$(go tool -n protoc-gen-go) --go_out=paths=source_relative:rpc \
		--plugin=protoc-gen-go-grpc=$$(go tool -n protoc-gen-go-grpc) --go-grpc_out=paths=source_relative:rpc \
		rpc/*.proto
