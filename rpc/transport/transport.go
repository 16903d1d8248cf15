// Package transport dials, accepts and frames the connections between the parties of a cluster.
//
// Heartbeats, images and administration use gRPC. What programs wait for is framed
// more lightly: a client's requests by session.go, Raft's messages by raft.go, and
// block bytes by block.go. All run over the connections of dial.go: a Unix socket within
// a machine, where the kernel says who is calling, and mutual TLS between machines.
package transport
