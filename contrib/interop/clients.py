"""Checks the packages hdfs and fsspec against the mount: clients.py URL MOUNT"""
import os
import pathlib
import random
import sys
from urllib.parse import urlsplit

import fsspec
import hdfs

url, mount, token = sys.argv[1], pathlib.Path(sys.argv[2]), os.environ["DFS_TOKEN"]
client = hdfs.TokenClient(url, token)
fs = fsspec.filesystem("webhdfs", host=urlsplit(url).hostname, port=urlsplit(url).port, token=token)
names = ["a b", "100%", "%41", "a+b", "a;b=c", "a&b", "żółć 日本"]
data = random.Random(1).randbytes(300_000)


def write_with_fsspec(path):
    with fs.open(path, "wb", block_size=100_000) as out:
        for start in range(0, len(data), 70_000):
            out.write(data[start:start + 70_000])


for writer, write in {
    "hdfs": lambda path: client.write(path, iter([data[:5], data[5:]])),
    "fsspec": write_with_fsspec,
    "mount": lambda path: (mount / path[1:]).write_bytes(data),
}.items():
    folder = f"/python/{writer}"
    client.makedirs(folder)
    for name in names:
        path = f"{folder}/{name}"
        write(path)
        with client.read(path) as reader:
            assert reader.read() == data, path
        assert fs.cat_file(path, 1000, 200_000) == data[1000:200_000], path
        assert (mount / path[1:]).read_bytes() == data, path
    assert client.list(folder) == sorted(names) == sorted(os.listdir(mount / folder[1:]))
    assert fs.ls(folder, detail=False) == [f"{folder}/{name}" for name in sorted(names)]

client.download("/python/mount", "downloaded")
client.upload("/python/uploaded", "downloaded")
assert client.content("/python/uploaded")["length"] == len(names) * len(data)
assert client.checksum("/python/uploaded/a b") == fs.ukey("/python/hdfs/a+b")
fs.mv("/python/uploaded/a;b=c", "/python/a+b c")
assert client.delete("/python/a+b c", skip_trash=False)
fs.rm("/python/uploaded", recursive=True)
assert not fs.exists("/python/uploaded") and client.status("/python/a+b c", strict=False) is None
print("ok")
