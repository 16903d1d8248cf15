package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed parquet.py
var parquetScript []byte

// python returns a local folder that holds parquet.py, and venv: a virtual environment with pip and pyarrow.
func python(t *turn) (string, error) {
	return t.local("python", func(dir string) error {
		// No import reads pyarrow's headers or tests, and they are most of its files.
		_, err := shell(t.ctx, dir, `python3 -m venv venv
			venv/bin/pip -q install pyarrow==21.0.0
			venv/bin/pip -q uninstall -y setuptools
			rm -r venv/lib/*/site-packages/pyarrow/include venv/lib/*/site-packages/pyarrow/tests`)
		return errors.Join(err, os.WriteFile(filepath.Join(dir, "parquet.py"), parquetScript, 0o644))
	})
}

func copyEnvironment(t *turn) error {
	local, err := python(t)
	if err != nil {
		return err
	}
	return makeCopy(filepath.Join(local, "venv"), t.path("venv"))
}

// importing is a row that starts the copied environment's Python, and imports a module.
func importing(module string) func(*turn) error {
	return func(t *turn) error {
		loaded, err := t.script(fmt.Sprintf(`venv/bin/python -IB -c 'import %s as m; print(m.__file__)'`, module))
		if err == nil && !strings.Contains(strings.Join(loaded, ""), filepath.Base(t.dir)) {
			return fmt.Errorf("%s came from %q, and not from the target", module, loaded)
		}
		return err
	}
}

// dataSet is Parquet files with 16 columns of random 32-bit numbers. The rows scale.
type dataSet struct{ files, rows int }

// sources returns the folder of python, and a local folder that holds the data set as data.
func (d dataSet) sources(t *turn) (tools, sources string, err error) {
	if tools, err = python(t); err != nil {
		return "", "", err
	}
	rows := strconv.Itoa(t.scaled(d.rows))
	sources, err = t.local(fmt.Sprint("parquet-", d.files, "-", rows), func(dir string) error {
		_, err := shell(t.ctx, dir, `"$1/venv/bin/python" -I "$1/parquet.py" write data $2 $3`, tools, strconv.Itoa(d.files), rows)
		return err
	})
	return tools, sources, err
}

func (d dataSet) copy(t *turn) error {
	_, sources, err := d.sources(t)
	if err != nil {
		return err
	}
	return makeCopy(filepath.Join(sources, "data"), t.path("data"))
}

// scan takes the time that the script reports, which leaves out the start of Python.
func (d dataSet) scan(t *turn) error {
	const script = `"$1/venv/bin/python" -I "$1/parquet.py" scan data`
	tools, sources, err := d.sources(t)
	if err != nil {
		return err
	}
	got, err := t.script(script, tools)
	if err != nil {
		return err
	}
	var sums string
	if _, err := fmt.Sscan(strings.Join(got, ""), &sums, &t.last.took); err != nil {
		return fmt.Errorf("the scan printed %q: %w", got, err)
	}
	want, err := shell(t.ctx, sources, script, tools)
	if err == nil && !strings.HasPrefix(strings.Join(want, ""), sums+" ") {
		return errors.New("the sums differ from those on the local disk")
	}
	return err
}
