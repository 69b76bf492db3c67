"""Arrays as NumPy itself saves them, in every order."""

import numpy as np


def test_any_order_of_axes_or_bytes_gives_the_same_variable(shell):
    numbers = np.arange(1, 25).reshape(2, 3, 4)
    arrays = {
        f"{order}-{'big' if ending == '>' else 'little'}-{kind}": np.array(
            numbers * (1 + 2j if kind[0] == "c" else 1), ending + kind, order=order
        )
        for kind in ("i2", "u4", "i8", "f2", "f4", "f8", "c8", "c16", "U2")
        for ending in "<>"
        for order in "CF"
    }
    np.savez(shell.folder / "all.npz", **arrays)
    shell("restore", "all.npz", "--data", "store")
    for name in ("F-big-f8", "F-big-c8"):
        shell("put", f"put-{name}", shell.save("one.npy", arrays[name]), "--data", "store")
        arrays[f"put-{name}"] = arrays[name]

    shell("save", "back.npz", "--data", "store")
    with np.load(shell.folder / "back.npz") as back:
        for name, array in arrays.items():
            assert (back[name].astype(array.dtype) == array).all(), name
