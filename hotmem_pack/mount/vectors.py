"""HotMem's `hotmem-hash-v1` vectors, bit for bit, a batch at a time.

Each window of three characters adds +1 or -1 to one of 64 slots, as its MD5 says. Real text
repeats its windows, so each MD5 is taken once and then looked up by numpy.
"""

from collections.abc import Iterator
from functools import partial
from hashlib import md5
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from ..record import HASH_DIM

# Small enough for the arrays of one pass to stay in the processor's cache.
_PASS_CHARACTERS = 1 << 16
_CACHE_BITS = 20
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
# A window's bin is 1 + 2 * slot, plus 1 if it subtracts. Bin 0 is "not known" and "no window".
_BINS = 1 + 2 * HASH_DIM
# On a few bytes, CPython's own MD5 takes half the time of OpenSSL's.
_md5 = import_module("_md5").md5 if find_spec("_md5") else partial(md5, usedforsecurity=False)
_BETWEEN = "\ud800"  # No text has a lone surrogate.
Bins = NDArray[np.uint8]
Lengths = NDArray[np.intp]


def _bins(joined: str) -> Bins:
    """The bins of windows that are joined by `_BETWEEN`."""
    between = _BETWEEN.encode(errors="surrogatepass")
    windows = joined.lower().encode(errors="surrogatepass").split(between)
    digests = b"".join([_md5(window).digest() for window in windows])
    table = np.frombuffer(digests, np.uint8).reshape(-1, 16)
    bins: Bins = (1 + 2 * (table[:, 15] & 63) + (table[:, 7] & 1)).astype(np.uint8)
    return bins


def _bins_of_keys(keys: NDArray[np.uint64], bits: int) -> Bins:
    """The bins of windows that are given as three code points of `bits` bits each."""
    points = np.full((len(keys), 4), ord(_BETWEEN), "<u4")
    points[:, :3] = keys[:, None] >> np.array([2 * bits, bits, 0], np.uint64) & np.uint64(
        2**bits - 1
    )
    return _bins(points.reshape(-1).view(f"<U{points.size}").item()[:-1])


def _distinct(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    ordered = np.sort(keys)
    return np.compress(np.append(True, ordered[1:] != ordered[:-1]), ordered)


class HashEmbedder:
    def __init__(self) -> None:
        self._ascii = np.zeros(1 << 21, np.uint8)
        # Other windows share a cache in which a newcomer displaces the one in its place.
        self._cached_keys = np.zeros(1 << _CACHE_BITS, np.uint64)
        self._cached_bins = np.zeros(1 << _CACHE_BITS, np.uint8)

    def embed(self, texts: list[str]) -> list[bytearray]:
        """A vector of float32 values for each text."""
        # A window is lower-cased when first met. Only these two letters need the whole text.
        texts = [text.lower() if "İ" in text or "Σ" in text else text for text in texts]
        lengths = np.fromiter(map(len, texts), np.intp, len(texts))
        sums = np.zeros((len(texts), HASH_DIM))
        for owners, pieces, sizes in _passes(texts, lengths):
            counts = self._count(pieces, sizes)
            sums[owners] += counts[:, 1::2] - counts[:, 2::2]
        norms = np.sqrt((sums * sums).sum(axis=1, keepdims=True))
        packed = bytearray((sums / np.where(norms, norms, 1)).astype("<f4"))
        size = 4 * HASH_DIM
        return [packed[start : start + size] for start in range(0, len(packed), size)]

    def _count(self, pieces: list[str], lengths: Lengths) -> NDArray[np.intp]:
        points = np.frombuffer("".join([*pieces, "   "]).encode("utf-32-le"), "<u4")
        bins = self._look_up(points)[:-1]
        ends = lengths.cumsum()
        # The last two windows of a piece reach into the next one.
        bins[(ends - 1)[lengths > 0]] = bins[(ends - 2)[lengths > 1]] = 0
        places = np.repeat(np.arange(0, len(pieces) * _BINS, _BINS), lengths)
        places += bins
        counts = np.bincount(places, minlength=len(pieces) * _BINS).reshape(-1, _BINS)
        if len(short := np.flatnonzero(lengths < 3)):  # Each is one window.
            counts[short, _bins(_BETWEEN.join(pieces[index] for index in short))] = 1
        return counts

    def _look_up(self, points: NDArray[np.uint32]) -> Bins:
        """The bin of the window that starts at each point."""
        keys = points[:-2] << 7
        keys |= points[1:-1]
        keys <<= 7
        keys |= points[2:]
        is_wide = points > 127
        wide = np.flatnonzero(is_wide[:-2] | is_wide[1:-1] | is_wide[2:])
        keys[wide] = 0
        bins: Bins = self._ascii.take(keys, mode="wrap")
        if not bins.all():
            unknown = np.flatnonzero(bins == 0)
            new = _distinct(keys[unknown].astype(np.uint64))
            self._ascii[new] = _bins_of_keys(new, 7)
            bins[unknown] = self._ascii[keys[unknown]]
        if len(wide):
            first, second, third = (points[wide + n].astype(np.uint64) for n in range(3))
            wide_keys = (first << 42 | second << 21 | third).astype(np.uint64, copy=False)
            bins[wide] = self._look_up_wide(wide_keys)
        return bins

    def _look_up_wide(self, keys: NDArray[np.uint64]) -> Bins:
        places = (keys * _SPREAD >> np.uint64(64 - _CACHE_BITS)).astype(np.intp)
        bins: Bins = self._cached_bins[places]
        if len(missed := np.flatnonzero(self._cached_keys[places] != keys)):
            new, position = np.unique(keys[missed], return_inverse=True)
            bins[missed] = _bins_of_keys(new, 21)[position]
            self._cached_keys[places[missed]] = keys[missed]
            # Of keys that share a place, only the one that now holds it may set its bin.
            kept = missed[self._cached_keys[places[missed]] == keys[missed]]
            self._cached_bins[places[kept]] = bins[kept]
        return bins


def _passes(texts: list[str], lengths: Lengths) -> Iterator[tuple[slice, list[str], Lengths]]:
    """Runs of texts that are about one pass long. A longer text is cut into overlapping pieces."""
    ends = lengths.cumsum()
    start = 0
    while start < len(texts):
        stop = int(ends.searchsorted(ends[start] - lengths[start] + _PASS_CHARACTERS, "right"))
        if stop > start:
            yield slice(start, stop), texts[start:stop], lengths[start:stop]
        else:
            text, stop = texts[start], start + 1
            for offset in range(0, len(text) - 2, _PASS_CHARACTERS):
                piece = text[offset : offset + _PASS_CHARACTERS + 2]
                yield slice(start, stop), [piece], np.array([len(piece)])
        start = stop
