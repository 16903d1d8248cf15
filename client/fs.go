package client

import (
	"context"
	"io/fs"
)

// FS returns the cluster as an io/fs file system whose calls use ctx. It also
// implements fs.StatFS, fs.ReadDirFS, fs.ReadFileFS and fs.ReadLinkFS.
func (c *Client) FS(ctx context.Context) fs.FS { return fileSystem{c, ctx} }

type fileSystem struct {
	client *Client
	ctx    context.Context
}

// onValid calls a method of the client if the name is one that io/fs allows.
func onValid[T any](s fileSystem, op, name string, method func(context.Context, string) (T, error)) (T, error) {
	if !fs.ValidPath(name) {
		var none T
		return none, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	return method(s.ctx, name)
}

func (s fileSystem) Open(name string) (fs.File, error) {
	f, err := onValid(s, "open", name, s.client.Open)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (s fileSystem) Stat(name string) (fs.FileInfo, error) {
	return asFileInfo(onValid(s, "stat", name, s.client.Stat))
}

func (s fileSystem) Lstat(name string) (fs.FileInfo, error) {
	return asFileInfo(onValid(s, "lstat", name, s.client.Lstat))
}

func asFileInfo(info *FileInfo, err error) (fs.FileInfo, error) {
	if err != nil {
		return nil, err
	}
	return info, nil
}

func (s fileSystem) ReadDir(name string) ([]fs.DirEntry, error) {
	return onValid(s, "readdir", name, s.client.ReadDir)
}

func (s fileSystem) ReadFile(name string) ([]byte, error) {
	return onValid(s, "read", name, s.client.ReadFile)
}

func (s fileSystem) ReadLink(name string) (string, error) {
	return onValid(s, "readlink", name, s.client.Readlink)
}
