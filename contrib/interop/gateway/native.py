"""Usage: native.py URI MOUNT. Checks hdfs-native, which is written in Rust, against what the mount shows."""

import random
import sys
from pathlib import Path

from hdfs_native import Client, WriteOptions

client, mount = Client(sys.argv[1]), Path(sys.argv[2])
data = random.Random(1).randbytes(3_000_001)

client.mkdirs("/native/sub", create_parent=True)
with client.create("/native/sub/f", WriteOptions(block_size=1 << 20)) as out:
    out.write(data)
with client.append("/native/sub/f") as out:
    out.write(b"more")
data += b"more"
assert (mount / "native/sub/f").read_bytes() == data

client.rename("/native/sub/f", "/native/g")
with client.read("/native/g") as reader:
    assert reader.read() == data
    assert reader.read_range(1_000_000, 100_000) == data[1_000_000:1_100_000]
client.set_permission("/native/g", 0o600)
assert [(s.path, s.length, s.permission) for s in client.list_status("/native")] == [("/native/g", len(data), 0o600), ("/native/sub", 0, 0o755)]
assert client.get_content_summary("/native").length == len(data)
assert client.delete("/native", recursive=True)
try:
    client.get_file_info("/native")
except FileNotFoundError:
    print("ok")
