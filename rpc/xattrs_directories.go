package rpc

// DirectoriesXattr tells where an inode is, and can only be read. It has paths from the cluster's root,
// each followed by a NUL: a directory's own, or those of the directories that name a regular file.
const DirectoriesXattr = XattrPrefix + "directories"
