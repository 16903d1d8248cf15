package webhdfs_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"dfs/test/cluster"
)

var scripts = map[string]string{
	"CreateAndOpen": `
		PUT /c/d/f?op=CREATE&permission=640&replication=2&blocksize=2097152 0123456789 => 201
		GET /c/d/f?op=GETFILESTATUS => 200 "length":10 "permission":"640" "replication":2 "blockSize":2097152 "type":"FILE" "pathSuffix":"" "owner":"root"
		GET /c/d/f?op=open&OFFSET=3&Length=4&buffersize=null => 200 3456 !2 !7
		GET /c/d/f?op=OPEN&offset=10 => 200 !9
		GET /c/d/f?op=OPEN&offset=11 => 400 EOFException
		GET /c/d?op=OPEN => 404 FileNotFoundException
		GET /c/none?op=OPEN => 404 java.io.FileNotFoundException exist:
		GET /c/d/f/under?op=GETFILESTATUS => 404 FileNotFoundException
		GET /c/d/f?op=OPEN&noredirect=true => 200 "Location":"http://127.0.0.1: !noredirect
		PUT /c/d/f?op=CREATE new => 403 FileAlreadyExistsException
		PUT /c/d?op=CREATE&overwrite=true new => 403 FileAlreadyExistsException
		PUT /c/d/f/g?op=CREATE new => 403 ParentNotDirectoryException
		PUT /c/none/g?op=CREATE&createparent=false new => 404
		PUT /c/g?op=CREATE&replication=33 new => 400 max_replication
		PUT /c/d/f?op=CREATE&overwrite=True new => 201
		$ [ "$(cat $M/c/d/f)" = new ] && [ "$(cat $M/.trash/root/*/c/d/f)" = 0123456789 ]
		PUT /c/d/f?op=CREATE&createflag=create,overwrite => 201
		$ mkdir $M/c/odd; echo latin > $M/c/odd/$'caf\xe9'; echo private > $M/c/odd/$'caf\uf0e9'
		GET /c/odd?op=LISTSTATUS => 200 ` + "caf\uf0e9 caf\uf0ef\uf083\uf0a9" + `
		GET /c/odd/caf%EF%83%A9?op=OPEN => 200 latin
		GET /c/odd/caf%EF%83%AF%EF%82%83%EF%82%A9?op=OPEN => 200 private
		PUT /c/d/f?op=CREATE&createflag=CREATE,OVERWRITE&blocksize=1024 => 201
		GET /c/d/f?op=GETFILESTATUS => 200 "length":0 "blockSize":1048576
		GET /c/d/f?op=OPEN => 200`,
	"AppendTruncateAndConcat": `
		POST /a/f?op=APPEND x => 404
		PUT /a/f?op=CREATE one => 201
		POST /a/f?op=APPEND two => 200
		POST /a/f?op=APPEND => 200
		POST /a?op=APPEND x => 404
		POST /a/f?op=TRUNCATE&newlength=7 => 400 IllegalArgumentException
		POST /a/f?op=TRUNCATE => 400 newlength
		POST /a/f?op=TRUNCATE&newlength=4 => 200 true
		$ [ "$(cat $M/.trash/*/*/a/f)" = onetwo ]
		PUT /a/g?op=CREATE G => 201
		PUT /a/h?op=CREATE H => 201
		POST /a/f?op=CONCAT => 400 sources
		POST /a/f?op=CONCAT&sources=g => 400 absolute
		POST /a/f?op=CONCAT&sources=/a/g,/a/none => 404
		POST /a/f?op=CONCAT&sources=/a/g,/a/h => 200
		$ [ "$(cat $M/a/*)" = onetGH ]`,
	"Checksums": `
		PUT /sum/f?op=CREATE 123456789 => 201
		GET /sum/f?op=GETFILECHECKSUM&algorithm=COMPOSITE-CRC32C => 200 "bytes":"e3069283" "length":4
		GET /sum/f?op=GETFILECHECKSUM => 200 "MD5-of-0MD5-of-512CRC32C" "length":28
		GET /sum/f?op=GETFILECHECKSUM&algorithm=SHA1 => 400
		PUT /sum/empty?op=CREATE => 201
		GET /sum/empty?op=GETFILECHECKSUM => 200 "MD5-of-0MD5-of-0CRC32" 00000000000000000000000070bc8f4b72a86921468bf8e8441dce51
		GET /sum?op=GETFILECHECKSUM => 404`,
	"DirectoriesAndLinks": `
		PUT /d/e/?op=MKDIRS&permission=1770 => 200 true
		PUT /d/e?op=MKDIRS => 200 true
		GET /d/e?op=GETFILESTATUS => 200 "permission":"1770" "type":"DIRECTORY" "length":0 "replication":0
		GET /d/e?op=LISTSTATUS => 200 "FileStatus":[]
		PUT /d/f?op=CREATE x => 201
		PUT /d/f?op=MKDIRS => 403 FileAlreadyExistsException
		PUT /d/f/g?op=MKDIRS => 403 ParentNotDirectoryException
		PUT /d/link?op=CREATESYMLINK&destination=f => 200
		GET /d/link?op=GETLINKTARGET => 200 "Path":"f"
		GET /d/link?op=GETFILELINKSTATUS => 200 "type":"SYMLINK" "symlink":"f"
		PUT /links/l?op=CREATESYMLINK&destination=../d/f&createParent=true => 200
		GET /links?op=LISTSTATUS => 200 "type":"SYMLINK" "length":1
		GET /d/link?op=GETFILESTATUS => 200 "type":"FILE"
		GET /d?op=LISTSTATUS => 200 "pathSuffix":"e" "pathSuffix":"f" "pathSuffix":"link"
		GET /d/f?op=LISTSTATUS => 200 "pathSuffix":"" "length":1
		GET /d/none?op=LISTSTATUS => 404
		GET /d/none?op=LISTSTATUS_BATCH => 404 !remainingEntries
		GET ?op=LISTSTATUS => 200 "pathSuffix":"d"
		DELETE /d?op=DELETE => 403 PathIsNotEmptyDirectoryException
		DELETE /?op=DELETE => 403 PathIsNotEmptyDirectoryException
		DELETE /?op=DELETE&recursive=true => 200 false
		DELETE /d/none?op=DELETE => 200 false
		DELETE /d?op=DELETE&recursive=true => 200 true
		$ dfs trash restore /d && [ "$(cat $M/d/link)" = x ]`,
	"Rename": `
		$ mkdir -p $M/r/dir $M/r/full/x && echo a > $M/r/a && echo b > $M/r/b
		PUT /r/none?op=RENAME&destination=/r/c => 200 false
		PUT /r/a?op=RENAME&destination=/r/b => 200 false
		PUT /r/a?op=RENAME&destination=/r/none/a => 200 false
		PUT /r/a?op=RENAME&destination=/r/b/a => 200 false
		PUT /r/dir?op=RENAME&destination=/r/dir/sub => 200 false
		PUT /?op=RENAME&destination=/r/root => 200 false
		PUT /r/a?op=RENAME&destination=/r/a => 200 true
		PUT /r/a?op=RENAME&destination=b => 400 absolute
		PUT /r/a?op=RENAME&destination=/r/b&renameoptions=NONE => 403 FileAlreadyExistsException
		PUT /r/a?op=RENAME&destination=/r/b&renameoptions= => 403 FileAlreadyExistsException
		PUT /r/a?op=RENAME&destination=/r/b&renameoptions=PLEASE => 400
		PUT /r/none?op=RENAME&destination=/r/b&renameoptions=OVERWRITE => 404
		PUT /r/dir?op=RENAME&destination=/r/full&renameoptions=OVERWRITE => 403
		PUT /r/a?op=RENAME&destination=/r/b&renameoptions=overwrite => 200
		PUT /r/b?op=RENAME&destination=/r/dir => 200 true
		GET /r/dir/b?op=OPEN => 200 a`,
	"Attributes": `
		$ mkdir -m 2775 $M/m && touch $M/m/f
		PUT /m/f?op=SETOWNER&owner=daemon&group=4321 => 200
		PUT /m/f?op=SETOWNER&owner=nosuchuser => 400 nosuchuser
		PUT /m/f?op=SETOWNER => 400
		PUT /m/f?op=SETPERMISSION&permission=604 => 200
		PUT /m/f?op=SETPERMISSION&permission=4755 => 400
		PUT /m/f?op=SETTIMES&modificationtime=1234567890123&accesstime=1000 => 200
		PUT /m/f?op=SETTIMES&modificationtime=-1&accesstime=2000 => 200
		PUT /m/f?op=SETTIMES&modificationtime=9223372036854775807 => 400
		PUT /m/f?op=SETREPLICATION&replication=1 => 200 true
		PUT /m?op=SETREPLICATION&replication=1 => 200 false
		GET /m/f?op=GETFILESTATUS => 200 "owner":"daemon" "group":"4321" "permission":"604" "modificationTime":1234567890123 "accessTime":2000 "replication":1
		GET /m/f?op=GETACLSTATUS => 200 "entries":[] "stickyBit":false "owner":"daemon"
		PUT /m?op=SETPERMISSION&permission=750 => 200
		PUT /m/heir?op=MKDIRS => 200
		$ [ -g $M/m/heir ]
		PUT /m/f?op=SETSTORAGEPOLICY => 400 UnsupportedOperationException`,
	"ACLs": `
		PUT /acl?op=MKDIRS&permission=750 => 200
		PUT /acl?op=SETACL&aclspec=user::rwx => 400 IllegalArgumentException
		PUT /acl?op=SETACL => 400 aclspec
		PUT /acl?op=MODIFYACLENTRIES&aclspec=user:nosuchuser:r-- => 400 nosuchuser
		PUT /acl?op=MODIFYACLENTRIES&aclspec=user:daemon:rwx,default:group:4321:rwx => 200
		GET /acl?op=GETACLSTATUS => 200 "permission":"770" ["user:daemon:rwx","group::r-x","default:user::rwx","default:group::r-x","default:group:4321:rwx","default:mask::rwx","default:other::---"]
		PUT /acl/f?op=CREATE&permission=644&unmaskedpermission=666 => 201
		PUT /acl/d?op=MKDIRS&permission=750 => 200
		GET /acl?op=LISTSTATUS => 200 "aclBit":true "permission":"660" "permission":"750"
		PUT /acl/f?op=MODIFYACLENTRIES&aclspec=default:user::rwx => 400 directory
		PUT /acl/f?op=SETACL&aclspec=user::rw-,user:daemon:r--,group::---,other::--- => 200
		GET /acl/f?op=GETACLSTATUS => 200 "permission":"640" ["user:daemon:r--","group::---"]
		PUT /acl/f?op=REMOVEACLENTRIES&aclspec=user:daemon: => 200
		GET /acl/f?op=GETACLSTATUS => 200 "permission":"600" ["group::---"]
		PUT /acl?op=REMOVEDEFAULTACL => 200
		GET /acl?op=GETACLSTATUS => 200 ["user:daemon:rwx","group::r-x"]
		PUT /acl?op=REMOVEACL => 200
		GET /acl?op=GETACLSTATUS => 200 "entries":[] "permission":"750"
		PUT /acl/g?op=CREATE&permission=640&unmaskedpermission=666 => 201
		GET /acl/g?op=GETFILESTATUS => 200 "permission":"640"`,
	"Xattrs": `
		PUT /x/f?op=CREATE => 201
		GET /x/f?op=LISTXATTRS => 200 "XAttrNames":"[]"
		PUT /x/f?op=SETXATTR&xattr.name=user.a&xattr.value=0x00ff&flag=CREATE => 200
		PUT /x/f?op=SETXATTR&xattr.name=user.a&xattr.value=1&flag=CREATE => 403
		PUT /x/f?op=SETXATTR&xattr.name=user.b&xattr.value=1&flag=REPLACE => 403
		PUT /x/f?op=SETXATTR&xattr.name=user.b&xattr.value=%22a;b%22&flag=CREATE,REPLACE => 200
		PUT /x/f?op=SETXATTR&xattr.name=user.c&xattr.value=0xZZ => 400
		PUT /x/f?op=SETXATTR&xattr.name=user.c&xattr.value=0saGk= => 200
		GET /x/f?op=GETXATTRS&encoding=hex => 200 "0x00ff" "0x613b62" "0x6869"
		GET /x/f?op=GETXATTRS&xattr.name=user.a&xattr.name=user.c&encoding=base64 => 200 "0sAP8=" "0saGk=" !user.b
		GET /x/f?op=GETXATTRS&xattr.name=user.dfs.replication => 200 "\"3\""
		PUT /x/f?op=REMOVEXATTR&xattr.name=user.a => 200
		GET /x/f?op=GETXATTRS&xattr.name=user.b&xattr.name=user.a => 403 !XAttrs
		GET /x/f?op=LISTXATTRS => 200 "[\"user.b\",\"user.c\"]"`,
	"UsageAndQuotas": `
		PUT /q/sub/f?op=CREATE 12345 => 201
		GET /q?op=GETCONTENTSUMMARY => 200 "directoryCount":2 "fileCount":1 "length":5 "spaceConsumed":15 "quota":-1 "spaceQuota":-1
		PUT /q?op=SETQUOTA&namespacequota=2&storagespacequota=8 => 200
		GET /q?op=GETQUOTAUSAGE => 200 "fileAndDirectoryCount":3 "spaceConsumed":5 "quota":2 "spaceQuota":8
		GET /q?op=GETSTATUS => 200 "capacity":8 "remaining":3 "used":5
		PUT /q/g?op=CREATE 1234 => 403 DSQuotaExceededException
		POST /q/sub/f?op=APPEND 1234 => 403 DSQuotaExceededException
		PUT /q/sub/f?op=CREATE&overwrite=true 12345678 => 201
		PUT /q?op=SETQUOTA&storagespacequota=-1 => 200
		GET /q?op=GETQUOTAUSAGE => 200 "quota":2 "spaceQuota":-1
		GET /?op=GETSERVERDEFAULTS => 200 "blockSize":134217728 "replication":3 "trashInterval":0
		GET /?op=GETHOMEDIRECTORY => 200 "/user/root"`,
	"Coding": `
		PUT /ec?op=MKDIRS => 200
		GET /ec?op=GETECPOLICY => 200 null
		PUT /ec?op=SETECPOLICY&ecpolicy=XOR-2-1-1024k => 400 rs-3-2
		PUT /ec?op=SETECPOLICY&ecpolicy=RS-3-2-1024k => 200
		PUT /ec/f?op=CREATE coded => 201
		GET /ec/f?op=GETFILESTATUS => 200 "ecBit":true "ecPolicy":"RS-3-2-1024k"
		GET /ec/f?op=GETECPOLICY => 200 "numDataUnits":3
		GET /ec/f?op=OPEN => 200 coded
		POST /ec?op=UNSETECPOLICY => 200
		GET /ec?op=GETFILESTATUS => 200 !ecBit
		GET /?op=GETECPOLICIES => 200 RS-10-4-1024k ENABLED
		GET /?op=GETECCODECS => 200 "rs"`,
	"Snapshots": `
		PUT /s/f?op=CREATE old => 201
		PUT /s?op=ALLOWSNAPSHOT => 200
		PUT /s/f?op=ALLOWSNAPSHOT => 404
		PUT /s?op=CREATESNAPSHOT&snapshotname=one => 200 "/s/.snapshot/one"
		PUT /s?op=CREATESNAPSHOT => 200 "/s/.snapshot/s2
		POST /s/f?op=APPEND new => 200
		PUT /s/g?op=CREATE => 201
		PUT /s?op=RENAMESNAPSHOT&oldsnapshotname=one&snapshotname=two => 200
		GET /s/.snapshot/two/f?op=OPEN => 200 old !new
		GET /s/.snapshot/two/f?op=GETFILEBLOCKLOCATIONS => 200 "length":3
		PUT /s/.snapshot/two/h?op=CREATE => 403
		GET /s?op=GETSNAPSHOTDIFF&oldsnapshotname=two&snapshotname=. => 200 "f","type":"MODIFY" "g","type":"CREATE"
		GET /s?op=GETSNAPSHOTDIFF&oldsnapshotname=one => 404
		GET /s?op=GETSNAPSHOTLIST => 200 "fullPath":"/s/.snapshot/two" "pathSuffix":"two"
		GET /?op=GETSNAPSHOTTABLEDIRECTORYLIST => 200 "pathSuffix":"s" "parentFullPath":"/" "snapshotNumber":2
		DELETE /s?op=DELETE&recursive=true => 403 snapshots
		GET /s/f?op=OPEN => 200 oldnew
		DELETE /s?op=DELETESNAPSHOT&snapshotname=two => 200
		DELETE /s?op=DELETESNAPSHOT&snapshotname=two => 404`,
	"ATrashOfTheClientsOwn": `
		PUT /t/f?op=CREATE kept => 201
		GET /t/f?op=GETTRASHROOT => 200 "/.trash/root"
		PUT /.trash/root/Current/t?op=MKDIRS => 200 true
		$ setfattr -n user.dfs.trash -v off $M/t
		PUT /t/f?op=RENAME&destination=/.trash/root/Current/t/f&renameoptions=TO_TRASH => 403 skipTrash
		$ setfattr -x user.dfs.trash $M/t
		PUT /t/f?op=RENAME&destination=/.trash/root/Current/t/f&renameoptions=TO_TRASH => 200
		GET /t/f?op=OPEN => 404
		GET /?op=GETTRASHROOTS => 200 "path":"/.trash/root"
		$ dfs trash restore /t/f
		GET /t/f?op=OPEN => 200 kept`,
	"BadRequests": `
		GET / => 400 IllegalArgumentException
		GET /?op=EXPLODE => 400 EXPLODE
		GET /bad?op=MKDIRS => 400 PUT
		GET /?op=LISTSTATUS&x=%zz => 400
		GET /?op=OPEN&offset=-1 => 400 offset
		DELETE /?op=DELETE&recursive=yes => 400 recursive
		PUT /a%00b?op=MKDIRS => 400
		GET /%2e%2e/%2e%2e?op=GETFILESTATUS => 200 "fileId":1,`,
}

func TestOperations(t *testing.T) {
	c := start(t, cluster.Options{Datanodes: 5})
	for name, script := range scripts {
		c.run(name, func(c caller) { c.script(script) })
	}
	c.run("OddNames", oddNames)
	c.run("Batches", batches)
	c.run("ConcatAtOnce", concatAtOnce)
	c.run("Locations", locations)
	c.run("RandomRanges", randomRanges)
	c.run("UsersOfOneName", usersOfOneName)
}

type listing struct {
	FileStatuses struct{ FileStatus []struct{ PathSuffix string } }
}

func (l listing) names() (names []string) {
	for _, status := range l.FileStatuses.FileStatus {
		names = append(names, status.PathSuffix)
	}
	return names
}

func oddNames(c caller) {
	names := []string{"a b", "100%", "%41", "a+b", "a;b=c", "a&b", "a?b#c", "żółć 日本", `"<b>\`, "a\r\nX: y", "a:b,c", strings.Repeat("n", 255)}
	for i, name := range names {
		c.script(fmt.Sprintf(`
			PUT /odd/first/%[1]s?op=CREATE %[3]d => 201
			POST /odd/first/%[1]s?op=APPEND ! => 200
			PUT /odd/first/%[1]s?op=RENAME&destination=/odd/%[2]s => 200 true
			GET /odd/%[1]s?op=OPEN => 200 %[3]d!`, url.PathEscape(name), url.QueryEscape(name), i))
		if got, err := os.ReadFile(filepath.Join(c.Mount, "odd", name)); string(got) != fmt.Sprint(i, "!") {
			c.t.Errorf("the mount reads %q as %q: %v", name, got, err)
		}
	}
	c.script(`
		GET /odd/a+b?op=OPEN => 200 3!
		GET /odd/a;b=c?op=OPEN => 200 4!
		DELETE /odd/first?op=DELETE => 200 true
		PUT /odd/` + strings.Repeat("n", 256) + `?op=CREATE => 400`)
	slices.Sort(names)
	if got := decode[listing](c, "/odd?op=LISTSTATUS").names(); !slices.Equal(got, names) {
		c.t.Errorf("listed %q, want %q", got, names)
	}
}

// concatAtOnce needs the datanode to have given up its lease before it answers.
func concatAtOnce(c caller) {
	c.script(`PUT /joined?op=CREATE => 201`)
	for round := range 2 {
		c.script(`PUT /part?op=CREATE x => 201`)
		u := c.beginUpload("POST", c.locate("POST", "/joined?op=APPEND"), chunked)
		u.chunk("y")
		c.waitForLength("/joined", 2*round+1) // so that no commit is left to carry the release
		u.chunk("")
		if u.status() != 200 {
			c.t.Fatal("the append failed")
		}
		c.script(`POST /joined?op=CONCAT&sources=/part => 200`)
	}
}

// batches has a name that JSON cannot carry just where the first batch ends.
func batches(c caller) {
	dfs, dirs := c.Client(), errgroup.Group{}
	dirs.SetLimit(100)
	for i := range 2100 {
		name := fmt.Sprintf("/batches/%04d", i)
		if i == 999 {
			name += "\xff"
		}
		dirs.Go(func() error { return dfs.MkdirAll(c.t.Context(), name, fs.ModePerm) })
	}
	c.must(dirs.Wait())
	var all []string
	var sizes []int
	for after, more := "", true; more; after = all[len(all)-1] {
		batch := decode[struct {
			DirectoryListing struct {
				PartialListing   listing
				RemainingEntries int
			}
		}](c, "/batches?op=LISTSTATUS_BATCH&startAfter="+url.QueryEscape(after)).DirectoryListing
		names := batch.PartialListing.names()
		all, sizes, more = append(all, names...), append(sizes, len(names)), batch.RemainingEntries > 0
	}
	if whole := decode[listing](c, "/batches?op=LISTSTATUS").names(); !slices.Equal(all, whole) || !slices.Equal(sizes, []int{1000, 1000, 100}) {
		c.t.Errorf("batches of %v do not make up the %d entries", sizes, len(whole))
	}
}

func locations(c caller) {
	c.Shell(`mkdir $M/loc; setfattr -n user.dfs.block_size -v 1m $M/loc; setfattr -n user.dfs.replication -v 1 $M/loc
		head -c 3M /dev/urandom > $M/loc/f
		echo x | dd of=$M/loc/sparse bs=1 seek=100 status=none; truncate -s 1000 $M/loc/sparse; touch $M/loc/empty`)
	host, _ := os.Hostname()
	for line := range strings.Lines(c.Shell(`getfattr --absolute-names --only-values -n user.dfs.blocks $M/loc/f`)) {
		block := strings.Fields(line)
		rack, node := filepath.Split(block[2])
		c.script(fmt.Sprintf(`
			GET /loc/f?op=GETFILEBLOCKLOCATIONS&offset=%[1]s&length=1 => 200 "offset":%[1]s, "length":%[2]s "hosts":["%[3]s"] "%[4]s%[3]s: !,{
			GET /loc/f?op=GET_BLOCK_LOCATIONS&offset=%[1]s&length=1 => 200 "fileLength":3145728 "startOffset":%[1]s, "storageID":"%[5]s"`,
			block[0], block[1], host, rack, node))
		location := c.locate("GET", "/loc/f?op=OPEN&offset="+block[0])
		if got := c.nodeAt(location); got != node {
			c.t.Errorf("offset %s is on %s, and a read goes to %s", block[0], node, got)
		}
		holder, _ := url.Parse(location)
		if c.nodeAt(c.locate("GET", "/loc/f?op=OPEN&offset="+block[0]+"&excludedatanodes="+holder.Host)) == node {
			c.t.Errorf("a read goes to %s, which it excluded", node)
		}
	}
	c.script(`
		GET /loc/sparse?op=GETFILEBLOCKLOCATIONS => 200 "length":100,"names":[],"offset":0 "offset":100 "length":898,"names":[],"offset":102 !"corrupt":true
		GET /loc/empty?op=GETFILEBLOCKLOCATIONS => 200 "BlockLocation":[]
		GET /loc/empty?op=GET_BLOCK_LOCATIONS => 200 "lastLocatedBlock":null "locatedBlocks":[]
		GET /loc/f?op=GETFILEBLOCKLOCATIONS&offset=9999999 => 200 "BlockLocation":[]
		GET /loc?op=GETFILEBLOCKLOCATIONS => 404`)

	// A namenode moves no bytes, and a datanode redirects a first step as a namenode does.
	c.locate("GET", "/loc/f?op=OPEN&data=true")
	c.url = c.Status().Datanodes[0].HTTP
	c.locate("PUT", "/loc/new?op=CREATE")
}

// randomRanges seeks as Hadoop does: with one redirect, and a new offset each time.
func randomRanges(c caller) {
	source := rand.NewChaCha8([32]byte{})
	random, data := rand.New(source), make([]byte, 2_500_000)
	_, _ = source.Read(data)
	if got := c.do("PUT", "/ranges?op=CREATE&blocksize=1048576", string(data)); got.status != 201 {
		c.t.Fatal(got)
	}
	location := c.locate("GET", "/ranges?op=OPEN")
	for range 30 {
		offset, length := random.IntN(len(data)+1), random.IntN(1<<random.IntN(23))
		got := c.step("GET", fmt.Sprintf("%s&offset=%d&length=%d", location, offset, length), nil)
		if got.body != string(data[offset:min(offset+length, len(data))]) || got.header.Get("Content-Length") != fmt.Sprint(len(got.body)) {
			c.t.Fatalf("%d bytes at %d are wrong", length, offset)
		}
		if got.header.Get("Content-Type") != "application/octet-stream" || got.header.Get("X-Content-Type-Options") != "nosniff" {
			c.t.Fatalf("a browser might run the file: %v", got.header)
		}
	}
}
