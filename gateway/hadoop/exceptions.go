package hadoop

import (
	"cmp"
	"fmt"

	"dfs/rpc"
)

// FileNotFound is the exception for a file that does not exist.
const FileNotFound = "java.io.FileNotFoundException"

var exceptions = map[rpc.Code]string{
	rpc.Code_NOT_FOUND:       FileNotFound,
	rpc.Code_STALE:           FileNotFound,
	rpc.Code_EXISTS:          "org.apache.hadoop.fs.FileAlreadyExistsException",
	rpc.Code_NOT_DIRECTORY:   "org.apache.hadoop.fs.ParentNotDirectoryException",
	rpc.Code_NOT_EMPTY:       "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
	rpc.Code_ACCESS_DENIED:   "org.apache.hadoop.security.AccessControlException",
	rpc.Code_NOT_PERMITTED:   "org.apache.hadoop.security.AccessControlException",
	rpc.Code_UNAUTHENTICATED: "java.lang.SecurityException",
	rpc.Code_INVALID:         "java.lang.IllegalArgumentException",
	rpc.Code_NAME_TOO_LONG:   "java.lang.IllegalArgumentException",
	rpc.Code_TOO_BIG:         "java.lang.IllegalArgumentException",
	rpc.Code_UNSUPPORTED:     "java.lang.UnsupportedOperationException",
	rpc.Code_QUOTA:           "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException",
	rpc.Code_BUSY:            "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException",
	rpc.Code_NO_DATA:         "java.io.EOFException",
	rpc.Code_UNAVAILABLE:     "org.apache.hadoop.ipc.RetriableException",
	rpc.Code_NOT_LEADER:      "org.apache.hadoop.ipc.RetriableException",
}

// Exception returns the Java class that Hadoop's client should throw for an error's code.
func Exception(code rpc.Code) string { return cmp.Or(exceptions[code], "java.io.IOException") }

// Message returns the text of the exception for a code, about a path.
func Message(code rpc.Code, cause error, subject string) string {
	if Exception(code) == FileNotFound { // Python's hdfs and HBase look for these words
		return fmt.Sprintf("File does not exist: %s (%v)", subject, cause)
	}
	return fmt.Sprintf("%s: %v", subject, cause)
}
