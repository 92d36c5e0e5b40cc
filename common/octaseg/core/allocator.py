"""Allocator tuning for processes that octaseg owns. Library code must not call it: the settings are process-wide."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # see mallopt(3)


def configure_allocator() -> None:
    """By default glibc unmaps each freed layer output, and the page faults take half of PyTorch's time on a scan.

    After this call all threads share one heap, which also serves large blocks and is trimmed only above 2 GB.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in {M_ARENA_MAX: 1, M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1}.items():
            ctypes.CDLL(None).mallopt(parameter, value)
