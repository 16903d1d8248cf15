/*
 * Appends a line to a file on a mount, and prints the file and its checksum.
 * It needs only libc, where HDFS needs libhdfs and a JVM.
 *
 *     cc -o append contrib/examples/c/append.c && ./append /mnt/dfs/notes hello
 */
#include <err.h>
#include <stdio.h>
#include <sys/xattr.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: PATH LINE");
	const char *path = argv[1];

	/* The bytes are on the replicas' disks once the close returns, so check it. */
	FILE *out = fopen(path, "a");
	if (!out || fprintf(out, "%s\n", argv[2]) < 0 || fclose(out) != 0)
		err(1, "writing %s", path);

	FILE *in = fopen(path, "r");
	if (!in)
		err(1, "opening %s", path);
	char buffer[65536];
	for (size_t n; (n = fread(buffer, 1, sizeof buffer, in)) > 0;)
		fwrite(buffer, 1, n, stdout);
	if (ferror(in))
		err(1, "reading %s", path);
	fclose(in);

	/* What dfs adds to POSIX is in extended attributes. */
	ssize_t length = getxattr(path, "user.dfs.checksum", buffer, sizeof buffer);
	if (length < 0)
		err(1, "the checksum of %s", path);
	printf("CRC32C %.*s\n", (int)length, buffer);
	return 0;
}
