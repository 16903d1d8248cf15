"""Counts in a database. Each transaction reads the last number, and adds a record with the next.

    counter.py KIND DIR COMMITS [hold]

KIND is lmdb, or a journal mode of SQLite. At the end it checks every record, and prints the last number.
With hold, it then waits for the file named go, and does the same again without having closed the database.
"""

import os
import sqlite3
import sys
import time

import lmdb


def record(number):
    return b"%09d" % number * 40


class SQLite:
    def __init__(self, folder, mode):
        self.db = sqlite3.connect(folder + "/db", timeout=float(os.environ.get("BUSY_TIMEOUT", 80)), isolation_level=None)
        if self.value("PRAGMA journal_mode") != mode:
            assert self.value("PRAGMA journal_mode = " + mode) == mode
        self.db.execute("CREATE TABLE IF NOT EXISTS records (number INTEGER PRIMARY KEY, data)")

    def value(self, query):
        return self.db.execute(query).fetchall()[0][0]

    def add(self):
        self.db.execute("BEGIN IMMEDIATE")
        number = self.value("SELECT count(*) FROM records") + 1
        self.db.execute("INSERT INTO records VALUES (?, ?)", (number, record(number)))
        self.db.execute("COMMIT")

    def records(self):
        assert self.value("PRAGMA integrity_check") == "ok"
        return [data for data, in self.db.execute("SELECT data FROM records ORDER BY number")]


class LMDB:
    def __init__(self, folder):
        self.db = lmdb.open(folder, map_size=64 << 20)

    def add(self):
        with self.db.begin(write=True) as transaction:
            number = int(transaction.get(b"last", b"0")) + 1
            transaction.put(b"%09d" % number, record(number))
            transaction.put(b"last", b"%d" % number)

    def records(self):
        with self.db.begin() as transaction:
            return [data for key, data in transaction.cursor() if key != b"last"]


def count(database, commits):
    for _ in range(commits):
        database.add()
    records = database.records()
    assert records == [record(n + 1) for n in range(len(records))]
    print("counted", len(records), flush=True)


kind, folder, commits, *hold = sys.argv[1:]
database = LMDB(folder) if kind == "lmdb" else SQLite(folder, kind)
count(database, int(commits))
if hold:
    while not os.path.exists("go"):
        time.sleep(0.02)
    count(database, int(commits))
database.db.close()
