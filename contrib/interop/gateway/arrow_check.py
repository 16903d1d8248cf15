"""Usage: arrow_check.py URI MOUNT. Checks pyarrow, which calls Java through libhdfs, against what the mount shows."""

import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSelector, FileType, HadoopFileSystem

hdfs = HadoopFileSystem.from_uri(sys.argv[1] + "?default_block_size=1048576")
mount = Path(sys.argv[2])
numbers = random.Random(1)
rows = range(200_000)
table = pa.table({"id": rows, "part": [row % 3 for row in rows], "value": [numbers.random() for _ in rows]})

# Parquet, in a file of several blocks.
hdfs.create_dir("/arrow/sub")
pq.write_table(table, "/arrow/sub/table.parquet", filesystem=hdfs, row_group_size=30_000)
assert (mount / "arrow/sub/table.parquet").stat().st_size > 2 << 20
assert pq.read_table(mount / "arrow/sub/table.parquet") == table
assert pq.read_table("/arrow/sub/table.parquet", filesystem=hdfs) == table
pq.write_table(table, mount / "arrow/mounted.parquet")
assert pq.read_table(sys.argv[1] + "/arrow/mounted.parquet", columns=["value"]) == table.select(["value"])

# A partitioned data set, which several threads write and read.
pq.write_to_dataset(table, "/arrow/set", partition_cols=["part"], filesystem=hdfs)
for found in pq.read_table("/arrow/set", filesystem=hdfs), pq.read_table(mount / "arrow/set"):
    assert found.sort_by("id")["value"] == table["value"]

data = numbers.randbytes(3_000_001)
with hdfs.open_output_stream("/arrow/żółć 日本") as out:
    out.write(data)
    out.flush()
with hdfs.open_append_stream("/arrow/żółć 日本") as out:
    out.write(b"more")
data += b"more"
hdfs.move("/arrow/żółć 日本", "/arrow/sub/moved")
assert not (mount / "arrow/żółć 日本").exists()
assert (mount / "arrow/sub/moved").read_bytes() == data
with hdfs.open_input_file("/arrow/sub/moved") as file:
    assert file.read_at(100_000, 1_000_000) == data[1_000_000:1_100_000]
    file.seek(2_000_000)
    assert file.read() == data[2_000_000:]
hdfs.copy_file("/arrow/sub/moved", "/arrow/copy")
assert (mount / "arrow/copy").read_bytes() == data

listed = {info.path: info.size for info in hdfs.get_file_info(FileSelector("/arrow", recursive=True))}
shown = {f"/{path.relative_to(mount)}": path.stat().st_size if path.is_file() else None for path in (mount / "arrow").rglob("*")}
assert listed == shown, (listed, shown)

hdfs.delete_file("/arrow/copy")
assert hdfs.get_file_info("/arrow/copy").type == FileType.NotFound
hdfs.delete_dir_contents("/arrow/set")
assert hdfs.get_file_info(FileSelector("/arrow/set")) == []
hdfs.delete_dir("/arrow")
assert hdfs.get_file_info("/arrow").type == FileType.NotFound
try:
    hdfs.open_input_file("/arrow/sub/moved")
except FileNotFoundError:
    print("ok")
