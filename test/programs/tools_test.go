package programs

// restic gives each file its size, and then writes its parts in any order, through several descriptors.
func resticRestores(d *desk) {
	d.shell(`
		mkdir -p tree/sub
		head -c 24M /dev/urandom > tree/large
		head -c 2M /dev/urandom | dd of=tree/sparse bs=1M seek=4 iflag=fullblock status=none
		truncate -s 10M tree/sparse
		seq 1000 > tree/sub/small
		ln tree/sub/small tree/link
		: > tree/empty
		export RESTIC_PASSWORD=test RESTIC_REPOSITORY=$M/repository
		restic() { command restic --quiet --no-cache --pack-size 4 "$@"; }
		restic init
		restic backup tree
		restic restore latest --target $M/restored
		diff -r tree $N/restored/tree
	`)
}

// By default, fio reserves its file with fallocate, closes it, and opens it again for the job.
func fioRuns(d *desk) {
	d.shell(`
		fio --name=default --directory=$M --size=4M
		for pattern in write randwrite; do
			fio --name=$pattern --directory=$M --size=4M --rw=$pattern --verify=crc32c
			fio --name=$pattern --directory=$N --size=4M --rw=$pattern --verify=crc32c --verify_only
		done
	`)
}

func ddNeedsOverwriting(d *desk) {
	d.expect(`
		edit() { printf $1 | dd of=$M/notes conv=notrunc status=none 2>&1 | grep -o 'not permitted' || true; cat $N/notes; }
		echo one > $M/notes
		edit X
		setfattr -n user.dfs.overwrite -v on $M
		edit O
		setfattr -n user.dfs.overwrite -v off $M/notes
		edit Y
	`, "not permitted\none\nOne\nnot permitted\nOne")
}

func rsyncUpdatesInPlace(d *desk) {
	d.shell(`
		head -c 3M /dev/urandom > file
		cp file $M
		inode=$(stat -c %i $M/file)
		for size in 4000000 1000000 2500000; do
			truncate -s $size file
			head -c 5000 /dev/urandom | dd of=file seek=$((size / 2000)) conv=notrunc status=none
			rsync --inplace --no-whole-file --ignore-times file $M
			cmp file $N/file
		done
		[ $(stat -c %i $N/file) = $inode ]
	`)
}

// The mounts of ext4 are in a namespace, so they end with the script. fstrim punches holes in the image.
func ext4RunsOnAnImage(d *desk) {
	const attach = `
		PATH=$PATH:/usr/sbin:/sbin
		inside() { unshare --mount bash -euc "mount -o loop $1/image disk; $2; umount disk"; }
	`
	d.shell(attach + `
		mkdir disk tree
		for n in $(seq 40); do head -c $((n * n * 300)) /dev/urandom > tree/$n; done
		truncate -s 64M $M/image
		mkfs.ext4 -q $M/image
		inside $M 'cp -a tree disk; sync -f disk; cp -a tree disk/gone'
		e2fsck -fn $N/image
	`)
	d.restartMount()
	d.shell(attach + `
		rm tree/1?
		seq 100000 > tree/2
		inside $M 'rm -r disk/gone disk/tree/1?; cp tree/2 disk/tree; sync -f disk; fstrim disk'
		e2fsck -fn $N/image
		inside $N 'diff -r tree disk/tree'
		e2fsck -fn $M/image
	`)
}

func h5pyReopens(d *desk) {
	d.expect(`$PYTHON $TESTDATA/arrays.py $M/data.h5`, "1")
	d.restartMount()
	d.expect(`for dir in $M $N $M; do $PYTHON $TESTDATA/arrays.py $dir/data.h5; done`, "2\n3\n4")
}
