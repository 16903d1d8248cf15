"""Writes and reads files with the packages hdfs and fsspec.

    DFS_TOKEN=$(dfs token) python tour.py http://127.0.0.1:9870 /tour
"""
import os
import sys
from urllib.parse import urlsplit

import fsspec
import hdfs

url, folder, token = sys.argv[1], sys.argv[2], os.environ["DFS_TOKEN"]

client = hdfs.TokenClient(url, token)
client.write(f"{folder}/greeting", b"hello\n", overwrite=True)
client.write(f"{folder}/greeting", b"from Python\n", append=True)

address = urlsplit(url)
fs = fsspec.filesystem("webhdfs", host=address.hostname, port=address.port, token=token, use_https=address.scheme == "https")
with fs.open(f"{folder}/greeting") as source, fs.open(f"{folder}/shout", "wb") as target:
    target.write(source.read().upper())

print(client.list(folder))
with client.read(f"{folder}/shout", offset=6, encoding="utf-8") as reader:
    print(reader.read(), end="")
