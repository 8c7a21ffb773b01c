"""Keeps memory management out of the way of a worker's batches."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_memory() -> None:
    # Rows are plain bytes, so the collector has little to find, and would only pause the scoring.
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        # It would hand each batch's buffers back to the kernel, and fault them in again for the next.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
