// Package gateway holds what the servers that act for many users have in common:
// authentication by token, uploads, leases on files, and reads. It knows no protocol.
// Package gateway/hadoop adds Hadoop's view of the files, and gateway/hdfs serves hdfs://.
//
// Invariants:
//
//   - One client serves all users. Each call takes a context that names its user, such as Authenticate's,
//     and the namenode checks the call as that user's.
//   - An upload stores all of its bytes, or changes no file.
//   - Within one server, one request at a time appends to a file or truncates it.
package gateway
