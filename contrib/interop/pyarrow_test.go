//go:build interop

package interop

import (
	"testing"

	"dfs/test/cluster"
)

// TestPyarrow has a Python environment of its own, because PySpark works differently where it finds pyarrow.
func TestPyarrow(t *testing.T) {
	t.Setenv("PYTHON", fetch(t, "python", "gateway/arrow_requirements.txt")+"/bin/python")
	t.Setenv("ARROW_LIBHDFS_DIR", fetch(t, "libhdfs"))
	c := startHDFS(t, cluster.Options{})
	expect(t, c, `
		export JAVA_HOME=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
		CLASSPATH=$(hadoop classpath) $PYTHON $HERE/gateway/arrow_check.py $FS $M
	`, "ok\n")
}
