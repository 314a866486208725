"""Arrays of every common type and layout."""

import numpy as np

TYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "longdouble", "complex64", "complex128", ">f4", ">i8"),
    *("datetime64[ns]", "datetime64[D]", "timedelta64[s]", "S5", "U3", "V7"),
    [("x", "<f4"), ("label", "S3"), ("pair", "<i2", (2,))],
    np.dtype([("flag", "u1"), ("inner", [("value", "<f8")])], align=True),
]


def noise(dtype, shape, seed=0):
    """Return a writable array of random bytes."""
    dtype = np.dtype(dtype)
    data = np.random.default_rng(seed).bytes(int(np.prod(shape)) * dtype.itemsize)
    return np.ndarray(shape, dtype, bytearray(data))


def assert_same(got, want):
    """Compare bits, so that NaN equals itself. Copying a record may leave out its padding."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.names:
        for name in want.dtype.names:
            assert_same(got[name], want[name])
    else:
        is_same = got.tobytes() == want.tobytes()  # pytest would print the difference
        assert is_same
