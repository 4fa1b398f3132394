"""From samples to one enhanced spectrum per talker.

Axes always run (frames, mics or talkers, bins). Spectra are complex64 and masks float32.
Per-frequency matrices are SPLIT arrays, (..., tiles, rows, columns), a tile being LANES bins.
"""
