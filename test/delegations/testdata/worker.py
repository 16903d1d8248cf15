"""Reads or changes files on one mount until the file `stop` exists, and prints each operation.

A file's size says which one it is. The directories in use move on with the clock, as one that keeps
changing is not delegated. Every process on the machine has the same monotonic clock.
"""
import ctypes
import errno
import os
import random
import sys
import time

mount, role, number, directories = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
NAMES = ["x", "y", "sub/z"]
IN_USE = 32
AT_FDCWD, RENAME_NOREPLACE = -100, 1
libc = ctypes.CDLL(None, use_errno=True)
random.seed(number)


def opened_size(path):
    file = os.open(path, os.O_RDONLY)
    try:
        return os.fstat(file).st_size
    finally:
        os.close(file)


def move(source, target):
    if libc.renameat2(AT_FDCWD, source.encode(), AT_FDCWD, target.encode(), RENAME_NOREPLACE):
        raise OSError(ctypes.get_errno(), "renameat2")


def new_file(size):
    path = f"{mount}/new/{number}/file"
    with open(path, "xb") as file:
        file.truncate(size)
    return path


made = 0
while not os.path.exists("stop"):
    directory = (int(time.monotonic() * 20) + random.randrange(IN_USE)) % directories
    name, other = random.sample(range(len(NAMES)), 2)
    path, other_path = (f"{mount}/{directory}/{NAMES[i]}" for i in (name, other))
    kind = random.choice(["open", "look"] if role == "reader" else ["put", "put", "remove", "move"])
    size, failed = 0, False
    if kind == "put":
        made += 1
        size = made * 10 + number
        source = new_file(size)
    began = time.monotonic_ns()
    try:
        if kind == "open":
            size = opened_size(path)
        elif kind == "look":
            os.stat(path)
            continue  # the kernel may answer for a name that exists, from what it heard up to a second ago
        elif kind == "put":
            os.rename(source, path)
        elif kind == "remove":
            os.unlink(path)
        else:
            move(path, other_path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EEXIST):
            raise
        failed = True
    print(directory, kind, name, other, size, failed, began, time.monotonic_ns(), flush=True)
    time.sleep(random.uniform(0, 0.002 if role == "reader" else 0.1))
