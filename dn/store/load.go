package store

import (
	"errors"
	"slices"
	"strconv"
	"syscall"

	"dfs/internal/parallel"
	"dfs/rpc"
)

// load builds the index from the log, and checks it against the replicas' files.
// It opens none of those, so it takes time by the record and not by the byte.
func (v *volume) load() error {
	// A process that was killed may have left names that are not yet durable.
	for _, name := range []string{"", packsName} {
		if err := v.syncDir(name); err != nil {
			return err
		}
	}
	var files []fileID
	both := parallel.New()
	both.Go(v.loadPacks)
	both.Go(func() (err error) {
		files, err = v.listFiles()
		return err
	})
	if err := both.Wait(); err != nil {
		return err
	}
	v.loadFiles(files)
	if err := v.measure(); err != nil {
		return err
	}
	v.renewPacks()
	return v.err()
}

func (v *volume) loadPacks() error {
	names, err := v.fs.List(v.pathOf(packsName))
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		number, _ := strconv.ParseUint(name, 16, 32)
		if number == 0 || packName(uint32(number)) != packsName+"/"+name {
			continue
		}
		v.log.lastPack.Store(uint32(number))
		if err := v.loadPack(uint32(number)); err != nil {
			return err
		}
	}
	return nil
}

func (v *volume) loadPack(number uint32) error {
	p, indexed, err := v.readPack(number)
	if err != nil {
		return err
	}
	for _, r := range p.records {
		v.index.apply(number, r)
	}
	switch {
	case indexed:
		v.sealed[number] = int64(p.size)
		return p.file.Close()
	case p.end == 0 && p.badPages == 0 && v.log.spare == nil:
		v.log.spare = p
		return nil
	}
	// Its last commit may be only in the page cache. Nothing is added to it, so
	// that a torn commit is always the last.
	if err := v.sync(p.file); err != nil {
		return errors.Join(err, p.file.Close())
	}
	v.seal(p)
	return nil
}

func (v *volume) listFiles() (files []fileID, err error) {
	folders, err := v.fs.List(v.pathOf(blocksName))
	if err != nil {
		return nil, err
	}
	for _, folder := range folders {
		folder = blocksName + "/" + folder
		names, err := v.fs.List(v.pathOf(folder))
		if err != nil && !errors.Is(err, syscall.ENOTDIR) {
			return nil, err
		}
		for _, name := range names {
			if key, serial, ok := parseFileName(folder + "/" + name); ok {
				files = append(files, fileID{key: key, serial: serial})
			}
		}
	}
	return files, nil
}

// loadFiles removes the files of deleted replicas, and finds the replicas that
// lack a file or a record.
func (v *volume) loadFiles(files []fileID) {
	x := &v.index
	present := make(map[Key]struct{}, len(files))
	for _, file := range files {
		if v.loadFile(file.key, file.serial) {
			present[file.key] = struct{}{}
		}
	}
	damaged := 0
	for key, e := range x.entries {
		_, found := present[key]
		if e.state == rpc.Replica_GONE {
			x.prune(key)
		} else if e.state == rpc.Replica_GOOD && (e.filed && !found || hasGap(x.runs(key, &e))) {
			x.apply(0, record{key: key, serial: e.serial, kind: kindCorrupt})
			damaged++
		}
	}
	if damaged > 0 {
		v.logger.Warn("replicas have lost parts, and are reported as corrupt", "disk", v.path, "replicas", damaged)
	}
}

// loadFile says whether a file belongs to a replica, and removes it if not.
func (v *volume) loadFile(key Key, serial uint64) bool {
	x := &v.index
	e, known := x.entries[key]
	x.newest = max(x.newest, serial)
	switch {
	case e.serial == serial && e.filed:
		return true
	case !known, e.state == rpc.Replica_GONE && e.serial < serial:
		// Most likely it was being written at a crash. But its records may have been
		// lost, so whether it can go is for the namenode to say.
		x.apply(0, record{key: key, serial: serial, kind: kindCorrupt})
		e = x.entries[key]
		e.filed = true
		x.entries[key] = e
		return true
	}
	_ = v.removeFile(fileID{key: key, serial: serial})
	return false
}
