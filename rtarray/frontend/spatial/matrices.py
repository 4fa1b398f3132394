"""Hermitian matrices of one tile of bins, as pieces for kernels. Only lower triangles are held."""

from typing import Any

import numpy as np

from rtarray.simd.cache import helper
from rtarray.simd.vector import (
    cartesian,
    conj,
    fill,
    larger,
    load,
    power,
    prefetch,
    real,
    sqrt,
    store,
)


@helper
def gather(spectra: np.ndarray, first_bin: int, vectors: np.ndarray) -> None:
    """Copy one tile of `spectra` (frames, mics, bins) to `vectors` (frames, mics)."""
    for t in range(len(vectors)):
        for m in range(spectra.shape[1]):
            store(vectors, (t, m), load(spectra, (t, m, first_bin)))


@helper
def accumulate(
    covariance: np.ndarray, forgetting: Any, vectors: np.ndarray, weights: np.ndarray
) -> None:
    """The recursion, for four frames: covariance = forgetting * covariance + sum(w x x^H).

    `vectors` is (4, rows) and `weights` (4, LANES). A `covariance` with fewer columns than rows
    holds the leading columns only.
    """
    rows, columns = covariance.shape
    for i in range(rows):
        a = load(vectors, (0, i)) * load(weights, (0, 0))
        b = load(vectors, (1, i)) * load(weights, (1, 0))
        c = load(vectors, (2, i)) * load(weights, (2, 0))
        d = load(vectors, (3, i)) * load(weights, (3, 0))
        for j in range(min(i + 1, columns)):
            prefetch(covariance, (rows + i, j))
            early = a * conj(load(vectors, (0, j))) + b * conj(load(vectors, (1, j)))
            late = c * conj(load(vectors, (2, j))) + d * conj(load(vectors, (3, j)))
            store(covariance, (i, j), forgetting * load(covariance, (i, j)) + early + late)


@helper
def mean_diagonal(matrix: np.ndarray) -> Any:
    size = matrix.shape[1]
    trace = fill(0.0)
    for i in range(size):
        trace += real(load(matrix, (i, i)))
    return trace * (1 / size)


@helper
def factorise(matrix: np.ndarray, loading: Any, factor: np.ndarray) -> None:
    """Cholesky: factor L with L L^H = matrix + loading I. It holds 1 / L on the diagonal."""
    for i in range(len(factor)):
        pivot = real(load(matrix, (i, i))) + loading
        for j in range(i):
            rest = load(matrix, (i, j))
            for k in range(j):
                rest -= load(factor, (i, k)) * conj(load(factor, (j, k)))
            rest *= real(load(factor, (j, j)))
            store(factor, (i, j), rest)
            pivot -= power(rest)
        # In exact arithmetic a pivot is never under the loading.
        store(factor, (i, i), cartesian(1 / sqrt(larger(pivot, loading)), 0))


@helper
def whiten(factor: np.ndarray, vector: np.ndarray, out: np.ndarray) -> Any:
    """out = L^-1 vector, which may be the same array. Returns vector^H (L L^H)^-1 vector."""
    length = fill(0.0)
    for i in range(len(factor)):
        rest = load(vector, (i,))
        for k in range(i):
            rest -= load(factor, (i, k)) * load(out, (k,))
        rest *= real(load(factor, (i, i)))
        store(out, (i,), rest)
        length += power(rest)
    return length


@helper
def solve(factor: np.ndarray, vector: np.ndarray, out: np.ndarray) -> Any:
    """out = (L L^H)^-1 vector. Returns vector^H out."""
    length = whiten(factor, vector, out)
    for i in range(len(factor) - 1, -1, -1):
        rest = load(out, (i,))
        for k in range(i + 1, len(factor)):
            rest -= conj(load(factor, (k, i))) * load(out, (k,))
        store(out, (i,), rest * real(load(factor, (i, i))))
    return length


@helper
def multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """out = matrix vector"""
    for i in range(len(matrix)):
        product = fill(0j)
        for j in range(i + 1):
            product += load(matrix, (i, j)) * load(vector, (j,))
        for j in range(i + 1, len(matrix)):
            product += conj(load(matrix, (j, i))) * load(vector, (j,))
        store(out, (i,), product)


@helper
def inner(left: np.ndarray, right: np.ndarray) -> Any:
    """left^H right, over the length of `left`."""
    product = fill(0j)
    for i in range(len(left)):
        product += conj(load(left, (i,))) * load(right, (i,))
    return product
