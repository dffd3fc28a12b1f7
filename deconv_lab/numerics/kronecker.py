"""A likelihood matrix for two columns whose errors are independent, applied one column at a time."""

from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array


@dataclass(frozen=True, eq=False)
class Kronecker:
    """The `kept` rows of first ⊗ second and then the sum of all the others, with `floor` added to every entry."""

    first: Array
    second: Array
    kept: Array
    floor: float = 0.0

    def __matmul__(self, vectors: Array) -> Array:
        tables = vectors.T.reshape(-1, self.first.shape[1], self.second.shape[1])
        products = (self.first @ tables @ self.second.T).reshape(len(tables), -1, 1)
        return self._rows(products, tables.sum(axis=(1, 2))).reshape(-1, *vectors.shape[1:])

    def weighted(self, weights: Array, first: Array, second: Array) -> Array:
        """This matrix times diag(weights) times first ⊗ second, where `first` is banded as B-splines are."""
        table, held = weights.reshape(len(first), len(second)), first != 0
        right = table @ (self.second.T[:, :, None] * second[:, None]).reshape(len(second), -1)
        left, products = self.first * first.T[:, None], np.empty((first.shape[1], len(self.first), right.shape[1]))
        for k, band in enumerate(map(slice, held.argmax(axis=0), len(held) - held[::-1].argmax(axis=0))):
            np.matmul(left[k, :, band], right[band], out=products[k])
        return self._rows(products.reshape(len(products), -1, second.shape[1]), (first.T @ table @ second).ravel())

    def _rows(self, products: Array, totals: Array) -> Array:
        """From (a, rows of first ⊗ second, b) products, to this matrix's rows with their a × b columns."""
        count, size, width = products.shape
        rest = np.ones(size)
        rest[self.kept] = 0
        places = np.append(self.kept, 0)[:, None] + np.arange(0, count * size, size)
        result = products.reshape(-1, width).take(places, axis=0).reshape(len(places), -1)
        result[-1] = (rest @ products).ravel()
        result += self.floor * totals
        return result
