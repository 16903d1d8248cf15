"""arrays.py FILE checks what earlier runs left in an HDF5 file, changes it, and prints the number of this run."""

import sys

import h5py
import numpy

WIDTH = 50_000


def row(n):
    return numpy.arange(WIDTH) * (n + 1)


with h5py.File(sys.argv[1], "a") as file:
    runs = int(file.attrs.get("runs", 0))
    if runs == 0:
        file.create_dataset("growing", (0, WIDTH), "i8", maxshape=(None, WIDTH), compression="gzip")
        file["replaced"] = row(-1)
    assert numpy.array_equal(file["replaced"], row(runs - 1))
    assert len(file["growing"]) == runs
    for n in range(runs):
        assert numpy.array_equal(file["growing"][n], row(n))

    file["growing"].resize(runs + 1, axis=0)
    file["growing"][runs] = row(runs)
    file["replaced"][:] = row(runs)
    file.attrs["runs"] = runs + 1
print(runs + 1)
