"""Writes and scans the benchmark's Parquet data sets.

    parquet.py write DIR FILES ROWS   writes FILES files of ROWS rows each
    parquet.py scan DIR               prints the sums of two columns, and the nanoseconds that it took
"""

import os
import random
import sys
import time

import pyarrow
import pyarrow.compute
import pyarrow.dataset
import pyarrow.parquet

COLUMNS = 16
ROWS_IN_A_GROUP = 65536


def write(folder, files, rows):
    os.mkdir(folder)
    noise = random.Random(1)

    def column():
        return pyarrow.Array.from_buffers(pyarrow.int32(), rows, [None, pyarrow.py_buffer(noise.randbytes(4 * rows))])

    for n in range(files):
        table = pyarrow.table({f"c{i}": column() for i in range(COLUMNS)})
        pyarrow.parquet.write_table(table, f"{folder}/{n}.parquet", row_group_size=ROWS_IN_A_GROUP, use_dictionary=False)


def scan(folder):
    start = time.perf_counter_ns()
    table = pyarrow.dataset.dataset(folder).to_table(columns=["c3", "c11"])
    sums = ",".join(str(pyarrow.compute.sum(column)) for column in table.columns)
    print(sums, time.perf_counter_ns() - start)


if sys.argv[1] == "write":
    write(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
else:
    scan(sys.argv[2])
