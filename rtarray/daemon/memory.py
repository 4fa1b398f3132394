"""glibc keeps the memory that is freed, unless told otherwise. Other C libraries do not."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_LIBC = ctypes.CDLL(None)


def _limit(block_bytes: int) -> None:
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, block_bytes)
        mallopt(M_TRIM_THRESHOLD, 4 * block_bytes)


def limit_hoarding() -> None:
    """Or it keeps ever larger blocks."""
    _limit(512 << 10)


def keep_room_for_utterances() -> None:
    """Or the second pass spends a quarter of its time on getting its pages back."""
    _limit(4 << 20)


def trim() -> None:
    """Give back the free pages that lie between used ones."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
