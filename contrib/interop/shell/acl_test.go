//go:build interop

package shell

import (
	"strings"
	"testing"
)

func TestACLsAreEditedAndCopiedAsInHDFS(t *testing.T) {
	c := startBoth(t)
	t.Setenv("DFS", strings.Replace(c.Status().HTTP, "http", "webhdfs", 1))
	c.Shell(`
		mkdir -p tree/d; echo data | tee tree/f tree/d/plain > tree/d/g
		for fs in hadoop dfs; do
			$fs fs -put -p tree /
			$fs fs -setfacl -R -m user:daemon:rw-,default:group:bin:r-x /tree
			$fs fs -setfacl -m mask::r--,group:sys:rwx /tree/f
			$fs fs -setfacl -b /tree/d/plain
			$fs fs -setfacl -x user:daemon /tree/d
			$fs fs -getfacl -R /tree > $fs.acls
		done
		diff hadoop.acls dfs.acls >&2
		dfs fs -rm -r /tree
		dfs token --hadoop dfs.token
		export HADOOP_TOKEN_FILE_LOCATION=dfs.token
		hadoop distcp -update -updateRoot -pugptab /tree $DFS/tree
		dfs fs -getfacl -R /tree | diff hadoop.acls - >&2
		hadoop fs -getfacl -R $DFS/tree | sed "s|$DFS||" | diff hadoop.acls - >&2`)
}
