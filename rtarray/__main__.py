"""The entry point of the `rtarray` command."""

import os
import resource


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core would hold audio and digits
    # Before NumPy loads. No work here is large enough for BLAS threads, and idle ones spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from rtarray.cli.app import run

    run()


if __name__ == "__main__":
    main()
