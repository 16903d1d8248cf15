# The build script runs nfpm in a folder that holds what this names.
name: dfs
version: ${VERSION}
release: ${RELEASE}
version_schema: none
arch: ${GOARCH}
section: admin
priority: optional
maintainer: The dfs project
license: Apache-2.0
umask: 0o022
description: |-
  Replicated, write-once file system
  One program for the namenode, the datanode, the mount and the tools.

contents:
  - {src: dfs, dst: /usr/bin/dfs, file_info: {mode: 0o755}}
  - {src: ../bin/dfs, dst: /usr/sbin/mount.dfs, type: symlink}
  - {src: ../bin/dfs, dst: /usr/sbin/mount.fuse.dfs, type: symlink}
  - {src: prune-updatedb, dst: /usr/lib/dfs/prune-updatedb, file_info: {mode: 0o755}}
  - {src: systemd/*, dst: /usr/lib/systemd/system/}
  - {src: man/*.1.gz, dst: /usr/share/man/man1/}
  - {src: man/*.8.gz, dst: /usr/share/man/man8/}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/dfs}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/dfs.fish}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_dfs, packager: deb}
  - {src: completion.zsh, dst: /usr/share/zsh/site-functions/_dfs, packager: rpm}
  - {src: docs/*.md, dst: /usr/share/doc/dfs/}
  - {src: LICENSE, dst: /usr/share/doc/dfs/copyright}

recommends: [attr, fuse3]
scripts:
  postinstall: postinstall
  preremove: preremove
overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [shadow-utils]
