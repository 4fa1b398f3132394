"""glibc keeps the memory that is freed, unless told otherwise. Other C libraries do not."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_LIBC = ctypes.CDLL(None)


def limit_hoarding() -> None:
    """Or it keeps ever larger blocks."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 512 << 10)
        mallopt(M_TRIM_THRESHOLD, 2 << 20)


def trim() -> None:
    """Give back the free pages that lie between used ones."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
