# The commands that `dfs fs` and `hadoop fs` must answer alike. See transcript.
# shellcheck shell=bash

umask 022
mkdir -p tree/sub/deep tree/void
printf 'hello\n' >hello
: >empty
seq 400000 >numbers
head -c 1536 numbers >tree/a.txt
head -c 1048575 numbers >tree/b.log
head -c 2048 numbers >tree/sub/c.txt
head -c 1280 numbers >tree/sub/deep/D.TXT
gzip -n <hello >hello.gz
python3 -c 'import bz2, sys; sys.stdout.buffer.write(bz2.compress(b"squeezed\n"))' >hello.bz2
python3 -c 'import sys, zlib; sys.stdout.buffer.write(zlib.compress(b"deflated\n"))' >hello.deflate

# A new file of HDFS has its directory's group, and one of dfs its maker's.
fs -mkdir -p /t /user/root
fs -chgrp -R root /t /user

fs -nonsense
fs ls
fs -ls -z
fs -ls ''
fs -cat
fs -head a b
fs -usage nonsense

fs -mkdir /t/d /t/e
fs -mkdir /t/d
fs -mkdir -p /t/d /t/p/q/r
fs -mkdir /t/no/such
fs -put hello empty /t/d
fs -mkdir /t/d/hello
fs -mkdir -p /t/d/hello
outcome -mkdir /t/d/hello/below

fs -put hello /t/d
fs -put hello /t/d/hello
fs -put -f hello /t/d/hello
fs -put hello /t/no/such
fs -put hello /t/no/
fs -put hello empty /t/no
fs -put hello empty /t/d/hello
fs -put missing /t/d
fs -put hello '/t/no*'
fs -put hello '/t/[de]'
fs -put tree /t
fs -put tree /t/renamed
fs -put -f -t 4 -q 10 tree /t
fs -put -f tree /t/d/hello
fs -put -t many tree /t
fs -copyFromLocal -d numbers /t
fs -D dfs.replication=2 -Ddfs.blocksize=1m -put numbers /t/small-blocks
fs -D fs.permissions.umask-mode=077 -put hello /t/private
input=typed fs -put - /t/typed
input=typed fs -put - /t/typed
input=typed fs -put - /t/new/parent/typed
fs -put hello
cp -r tree moving
fs -moveFromLocal moving /t
fs -moveFromLocal -t 2 hello /t
ls

fs -ls /t
fs -ls -R /t/tree
fs -ls -R -h /t/tree /t/numbers
fs -ls -d /t/tree /t/d/
fs -ls -C /t/tree
fs -ls -r /t/tree
fs -ls -S /t/tree
fs -ls -S -r /t/tree
fs -ls -R -r /t/tree
fs -ls -e /t/tree
fs -ls /t/e
fs -ls /t/missing /t/d /t/none*
fs -ls /t//d/../d/./hello
fs -ls /t/missing/
fs -ls -- /t/d
fs -ls
fs -ls hello ../root/ ../../t/d
fs -ls "$root/t/d"
fs -lsr /t/d

fs -ls -C -d '/t/*'
fs -ls -C -d '/t/?'
fs -ls -C '/t/*/sub/*.txt'
fs -ls -C -d '/t/tree/[ab].*' '/t/tree/[!a-r]*' '/t/tree/[^s]*'
fs -ls -C -d '/t/{d,e,none}' '/t/{tree/{a.txt,sub/c.txt},d/h*}'
fs -ls -C -d '/t/{none,nothing}' '/t/numbers/*' '/t/\d' '/t/\*'
fs -ls -C 'h*'
fs -ls '/t/[a'
fs -ls '/t/{a'

for name in 'a b' 'p%20q' '100%' 'x+y' 'k;v=1' 'żółć 日本' 'a#b&c'; do
	fs -mkdir -p "/t/names/$name"
	input=$name fs -put - "/t/names/$name/$name"
	fs -cat "/t/names/$name/$name"
done
fs -ls /t/names '/t/names/*'
fs -get /t/names names
find names -type f | sort
fs -put names /t/names-again
fs -ls -C '/t/names-again/*'

fs -cat /t/d/hello /t/typed /t/d/empty
fs -cat /t/d /t/missing /t/d/hello
digest -cat -ignoreCrc /t/numbers /t/small-blocks
digest -head /t/numbers
digest -tail /t/numbers
fs -head /t/d/hello
fs -tail /t/d/hello
fs -head /t/d
fs -tail /t/missing
fs -tail '/t/d/h*'
fs -put hello.gz hello.bz2 hello.deflate /t/e
fs -cp /t/e/hello.gz /t/e/unmarked
fs -text '/t/e/*' /t/d/hello /t/d/empty
fs -checksum /t/numbers /t/small-blocks /t/d/hello '/t/tree/*'
fs -checksum /t/d/empty
fs -checksum -v /t/small-blocks

fs -count /t/tree /t/numbers /t/missing
fs -count -q -h -v /t/tree
fs -count -u -v /t/tree
fs -count -q -x /t/tree
fs -count -e -v /t/tree /t/numbers
fs -count -q -v -t ssd,disk /t/tree
fs -count -u -t -v /t/tree
fs -du /t/tree
fs -du -h -v /t/tree /t/small-blocks
fs -du -s -x '/t/tree*' /t/d /t/missing
fs -du -v /t/tree/void
fs -dus /t/d
outcome -df -h
fs -df /t/missing

fs -stat '%n %F %b %o %r %u %g %a %A %% %z%' /t/small-blocks /t/private /t/tree
fs -stat /t/d
fs -stat %n
fs -stat -R %n /t/tree
for flag in e d f s z r w; do
	for path in /t/d /t/d/hello /t/d/empty /t/missing; do
		fs -test -$flag $path
	done
done
fs -test -e '/t/none*'
fs -test /t
fs -test -e -d /t

fs -find /t/tree
fs -find /t/tree /t/d -name '*.txt' -print
fs -find /t/tree -iname '*.{txt,LOG}' -a -name '[a-c]*'
digest -find /t/d -print0
fs -find -name hello
fs -find /t -type f
fs -find /t/missing

fs -touchz /t/d/zero /t/d/empty
fs -touchz /t/d/hello /t/d /t/no/such
fs -touch -t 20010203:040506 /t/d/old /t/d/hello
fs -touch -m -t 20020304:050607 /t/d/hello
fs -touch -a -t 20030405:060708 /t/d/old
fs -touch -c /t/d/never
fs -touch -t yesterday /t/d/old
fs -touch /t/no/such
fs -stat '%x %X %y %Y' /t/d/old /t/d/hello
fs -ls -t /t/d
fs -ls -t -r -C /t/d
fs -ls -u /t/d/old

for mode in 640 u+x,g+w,o=r a-w +X go= +t 1750 -x u=rwX,go=rX 888 u+q; do
	fs -chmod "$mode" /t/d/old /t/p
	fs -stat '%a %A' /t/d/old /t/p
done
fs -chmod -R go-rx /t/renamed
fs -chown -R daemon /t/renamed/sub
fs -chown nobody:daemon /t/renamed/a.txt
fs -chown :bin /t/renamed/b.log
fs -chgrp -R sys /t/renamed/void
fs -chown : /t/renamed
fs -chown 'a b' /t/renamed
fs -chgrp a:b /t/renamed
fs -chmod 700 /t/missing
fs -ls -R /t/renamed

fs -setfattr -n user.a -v text /t/d/hello
fs -setfattr -n user.b -v 0x0102ff /t/d/empty
fs -setfattr -n user.c -v 0sYWJj /t/d/old
fs -setfattr -n user.d /t/d/zero
fs -setfattr -n user.e -v '"quoted"' /t/d
fs -getfattr -R -d -e hex /t/d
fs -getfattr -n user.a /t/d/hello
fs -getfattr /t/d/hello -n user.a -e base64
fs -getfattr -n user.none /t/d/hello
fs -getfattr -d -e morse /t/d
fs -getfattr /t/d
fs -getfattr -d
outcome -setfattr -n bare /t/d
fs -setfattr -n user.a -x user.a /t/d
fs -setfattr -x user.e /t/d
fs -setfattr -x user.e /t/d

fs -cp /t/d/hello /t/copy
fs -cp /t/d/hello /t/copy
fs -cp -f /t/typed /t/copy
fs -cp /t/d/hello /t/d/empty /t/copy
fs -cp -p /t/renamed /t/kept
fs -cp -ptx /t/d/hello /t/labelled
fs -cp /t/tree /t/tree/sub
fs -cp /t/tree /t
fs -cp /t/missing /t/d
fs -cp "file://$PWD/hello" /t/from-uri
fs -ls -R /t/kept /t/copy /t/labelled /t/from-uri
fs -getfattr -d /t/labelled

fs -get /t/tree got
diff -r tree got
fs -get /t/d/hello
fs -get -f /t/typed /t/copy got
fs -copyToLocal -p /t/d/old got/old
stat -c '%a %Y' got/old
fs -get /t/d/hello no/such
fs -get /t/missing
fs -get -ignoreCrc '/t/d/{hello,empty}' got/sub
find got | sort
fs -getmerge /t/tree merged
cksum merged
fs -getmerge -nl /t/d/empty /t/typed '/t/d/h*' merged
cat merged
fs -getmerge -nl -skip-empty-file /t/d merged
cat merged
fs -getmerge /t/missing unmerged
fs -getmerge /t/d got
ls

fs -mv /t/copy /t/moved
fs -mv /t/moved /t/typed
fs -mv /t/moved /t/labelled /t/p
fs -mv /t/p/moved /t/p
fs -mv /t/p /t/p/q
fs -mv /t/missing /t/p
fs -mv /t/p/moved /t/no/such
fs -mv '/t/p/[lm]*' /t/typed
fs -ls -R -C /t/p

fs -appendToFile hello hello /t/log
input=more fs -appendToFile - /t/log
fs -appendToFile -n hello /t/log
fs -appendToFile hello - /t/log
fs -appendToFile hello
outcome -appendToFile missing /t/log
outcome -appendToFile hello /t/d
fs -cat /t/log
fs -checksum /t/log

fs -mkdir /t/c
fs -put hello /t/c/1
fs -put numbers /t/c/2
fs -put hello /t/c/3
fs -concat /t/c/1 /t/c/2
fs -concat /t/c/0 /t/c/2 /t/c/3
fs -concat /t/c/1 /t/c/2 /t/c/4
fs -concat /t/c/1 '/t/c/[23]'
fs -ls /t/c
digest -cat /t/c/1
fs -checksum /t/c/1

fs -truncate 1048576 /t/small-blocks
fs -checksum /t/small-blocks
outcome -truncate -w 3 /t/log
fs -cat /t/log
fs -truncate 0 /t/log /t/d /t/missing
fs -truncate 9 /t/log
fs -truncate long /t/log

fs -setrep 2 /t/tree
fs -setrep -R -w 1 /t/d/hello
fs -setrep 0 /t/tree
fs -setrep few /t/tree
fs -setrep 2 /t/missing
fs -du /t/tree

allow_snapshots /t/c
fs -createSnapshot /t/c first
outcome -createSnapshot /t/c first
fs -createSnapshot /t/log first
fs -createSnapshot
fs -rm -skipTrash /t/c/1
fs -renameSnapshot /t/c first second
fs -ls -R -C /t/c/.snapshot
fs -checksum '/t/c/.snapshot/*/1'
outcome -rm -r -skipTrash /t/c
fs -deleteSnapshot /t/c second
outcome -deleteSnapshot /t/c second
fs -deleteSnapshot /t/c

fs -rm /t/d /t/missing '/t/none*'
fs -rm -f /t/missing '/t/none*'
fs -rm -skipTrash '/t/d/[eo]*'
outcome -rm /t/d/zero
fs -rmdir /t/d /t/log /t/missing /t/tree/void
fs -rmdir --ignore-fail-on-non-empty /t/d
fs -rmr -skipTrash /t/names
fs -rm -R -skipTrash -safely /t/tree
fs -mkdir /t/many
fs -touchz /t/many/{1..101}
input=$'N\n' fs -rm -r -skipTrash -safely /t/many
input=$'Y\n' outcome -rm -r -skipTrash -safely /t/many
outcome -rm -r -skipTrash /
fs -expunge -immediate
fs -ls -C /t
