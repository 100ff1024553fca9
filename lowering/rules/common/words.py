"""The words of texts, as ranges of bytes. Compiled code looks them up in a vocabulary.

A batch has thousands of words, and making a Python string of each would take most of a run.
"""

from collections.abc import Callable

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.support.dtypes import I64, STRING, U8, U64
from lowerline.support.strings import encoded


@host_function
def find_words(x: np.ndarray) -> tuple[np.ndarray, ...]:
    """The bytes of all texts, where each word starts and ends, and the words of each text."""
    texts = encoded(x)
    data = np.frombuffer(b" ".join([b"", *texts, b""]), U8)
    is_blank = (data == ord(" ")) | (data - U8.type(ord("\t")) < 5)
    bounds = (np.flatnonzero(is_blank[1:] != is_blank[:-1]) + 1).reshape(-1, 2)
    splits = bounds[:, 0].searchsorted(np.cumsum([1, *(len(text) + 1 for text in texts)]))
    return data, bounds, splits[1:] - splits[:-1]


class Words(Tensor):
    """The parts of a vector of texts between ASCII blanks. `strings()` runs only if it must."""

    def __init__(self, b: Builder, texts: Tensor, strings: Callable[[], Tensor]) -> None:
        outputs = [(U8, [None]), (I64, [None, 2]), (I64, texts.shape)]
        self.data, self.bounds, self.counts = b.host(find_words, [texts], outputs)
        shape = self.bounds.shape[:1]
        super().__init__(b, STRING, shape, lambda: b.reshape(strings(), shape).value)

    def length(self, word: Expr) -> Expr:
        return self.bounds[word, 1] - self.bounds[word, 0]

    def byte(self, b: Builder, word: Expr, k: Expr) -> Expr:
        """0 beyond its end."""
        return b.select(k < self.length(word), self.data.get([self.bounds[word, 0] + k]), 0)


class Vocabulary:
    """Keys as bytes, with a hash of each: the sum of its bytes, each times a random factor."""

    def __init__(self, keys: np.ndarray) -> None:
        last = {key: position for position, key in enumerate(encoded(keys)) if key}
        self.positions = np.fromiter(last.values(), I64)
        self.lengths = np.fromiter(map(len, last), I64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.data = np.frombuffer(b"".join(last), U8)
        self.factors = np.random.PCG64(0).random_raw(self.lengths.max(initial=0))
        places = np.arange(self.data.size) - np.repeat(self.starts, self.lengths)
        sums = np.add.reduceat(self.data * self.factors[places], self.starts)
        self.hashes = (sums + self.lengths.view(U64)).view(I64)

    @property
    def has_collision(self) -> bool:
        return len(np.unique(self.hashes)) < len(self.hashes)

    def find(self, b: Builder, x: Words, search: Callable[[Expr], Expr], missing: int) -> Tensor:
        """The position of each word. `search` finds a hash among ours, and then bytes decide."""
        if not self.positions.size:
            return b.full(x.shape, missing, I64)
        arrays = self.positions, self.lengths, self.starts, self.data, self.factors.view(I64)
        positions, lengths, starts, data, factors = map(b.constant, arrays)
        width = b.size(b.clamp(b.max(b.compute(x.shape, x.length)).item(), 0, factors.size))

        def hash(i: Expr) -> Expr:
            return b.fold(
                "add", [width], lambda k: x.byte(b, i, k).cast(U64) * factors[k].cast(U64)
            )

        hashes = b.compute(x.shape, hash)
        keys = b.compute(x.shape, lambda i: search((hashes[i] + x.length(i).cast(U64)).cast(I64)))

        def position(i: Expr) -> Expr:
            def differs(k: Expr) -> Expr:
                return (k < x.length(i)) & (x.byte(b, i, k) != data.get([starts[keys[i]] + k]))

            is_same = (lengths[keys[i]] == x.length(i)) & ~b.fold("max", [width], differs)
            return b.select(is_same, positions[keys[i]], missing)

        return b.compute(x.shape, position)
