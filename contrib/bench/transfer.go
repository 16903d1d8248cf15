package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// route is a way to move a tree between the local disk and a target. Each of its scripts
// runs in the turn's directory, with these arguments:
//
//	$1  the local folder that holds the tree
//	$2  an empty local folder, for a download
//	$3  the target's client.env, which `peer up` writes for dfs
//	$4  the turn's directory, as a path inside the target
type route struct {
	name, title    string
	put, get, list string
	// direct marks a route that does not use the mount, which only dfs has.
	direct bool
}

const (
	dfsShell = `. "$3"; nsenter --net="$NETNS" "$DFS" fs `
	// webHDFS defines a function that takes a type for find, and the format of the lines that tell curl
	// what to do with each such entry. One curl makes all the requests, in turn, and keeps its connections.
	webHDFS = `. "$3"; cd "$1"; url=$WEBHDFS$4
		each() { find tree -type $1 -printf "$2" | nsenter --net="$NETNS" curl -q -K "$CURL_CONFIG" -K -; }
		`
)

var (
	viaMount = route{name: "mount", title: "The mount",
		put: `cp -r "$1/tree" .`, get: `cp -r tree "$2"`, list: `ls -lR tree`}
	viaShell = route{name: "fs", title: "`dfs fs`", direct: true,
		put: dfsShell + `-put "$1/tree" "$4"`, get: dfsShell + `-get "$4/tree" "$2"`, list: dfsShell + `-ls -R "$4/tree"`}
	viaWebHDFS = route{name: "webhdfs", title: "WebHDFS", direct: true,
		put:  webHDFS + `each f "url $url/%p?op=CREATE\nupload-file %p\n"`,
		get:  webHDFS + `each f "url $url/%p?op=OPEN\noutput \"$2/%p\"\n"`,
		list: webHDFS + `each d "url $url/%p?op=LISTSTATUS\n"`}
)

// transfer moves one local tree along one route.
type transfer struct {
	route
	// sources returns a local folder that holds the tree.
	sources func(*turn) (string, error)
}

// oneLargeFile returns a local folder whose tree has only that file.
func oneLargeFile(t *turn) (string, error) {
	size := t.scaled(large.least)
	return t.local(fmt.Sprint("file-", size), func(dir string) error {
		return errors.Join(os.Mkdir(filepath.Join(dir, "tree"), 0o755), os.WriteFile(filepath.Join(dir, "tree", "large"), t.data(size), 0o644))
	})
}

// outcome is what a script of a route has done.
type outcome struct {
	original, download string // local trees
	printed            string
}

// run times a script, and checks its outcome. The script's own CPU time is counted, because
// on a direct route its program is the client.
func (tr transfer) run(t *turn, script string, check func(outcome) error) (err error) {
	sources, err := tr.sources(t)
	if err != nil {
		return err
	}
	download, err := os.MkdirTemp(sources, "download-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(download)) }()
	printed, err := t.script(script, sources, download, t.on.clientEnv(), "/"+filepath.Base(t.dir))
	if err != nil {
		return err
	}
	if t.on.peer != "" {
		t.last.cpu += t.programsCPU
	}
	return check(outcome{filepath.Join(sources, "tree"), filepath.Join(download, "tree"), strings.Join(printed, "")})
}

func (tr transfer) upload(t *turn) error {
	return tr.run(t, tr.put, func(o outcome) error {
		if err := t.dropCaches(); err != nil {
			return err
		}
		return checkCopy(o.original, t.path("tree"))
	})
}

func (tr transfer) download(t *turn) error {
	return tr.run(t, tr.get, func(o outcome) error { return checkCopy(o.original, o.download) })
}

func (tr transfer) listing(t *turn) error {
	return tr.run(t, tr.list, func(o outcome) error {
		_, paths, err := entries(o.original)
		for _, path := range paths {
			if !strings.Contains(o.printed, filepath.Base(path)) {
				return fmt.Errorf("the listing lacks %s", path)
			}
		}
		return err
	})
}

// perByte makes a row of oneLargeFile count its bytes.
func perByte(run func(*turn) error) func(*turn) error {
	return func(t *turn) error {
		err := run(t)
		t.last.amount = t.scaled(large.least)
		return err
	}
}

// transferScenarios returns the scenarios of each route.
func transferScenarios(routes ...route) (all []scenario) {
	for _, via := range routes {
		job := func(name, title string, u unit, run func(*turn) error) row {
			r := row{name: via.name + "-" + name, title: via.title + ": " + title, unit: u, run: run}
			r.cold = !via.direct && !strings.HasPrefix(name, "put")
			if via.direct {
				r.peersRow = viaMount.name + "-" + name
			}
			return r
		}
		file, tree := transfer{via, oneLargeFile}, transfer{via, smallTree.sources}
		all = append(all, scenario{set: transferSet, long: true, large: true, direct: via.direct, rows: []row{
			job("put", "upload a large file", throughput, perByte(file.upload)),
			job("get", "download it", throughput, perByte(file.download)),
		}}, scenario{set: transferSet, long: true, direct: via.direct, rows: []row{
			job("put-tree", "upload a source tree", duration, tree.upload),
			job("get-tree", "download the tree", duration, tree.download),
			job("list", "list the tree", duration, tree.listing),
		}})
	}
	return all
}
