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
        batch = vectors.shape[1:]
        tables = vectors.T.reshape(-1, self.first.shape[1], self.second.shape[1])
        products = (self.second @ tables.mT @ self.first.T).reshape(len(tables), -1).T
        return self._rows(products, tables.sum(axis=(1, 2))).reshape(-1, *batch)

    def weighted(self, weights: Array, first: Array, second: Array) -> Array:
        """This matrix times diag(weights) times first ⊗ second."""
        table = weights.reshape(len(first), len(second))
        left, right = (self.first[:, None] * first.T).reshape(-1, len(first)), self.second[:, :, None] * second
        products = (left @ (table @ right)).reshape(len(self.first) * len(self.second), -1)
        return self._rows(products, (first.T @ table @ second).ravel())

    def _rows(self, products: Array, totals: Array) -> Array:
        """From a row of `products` for each pair of rows of the factors, in which those of `first` vary fastest."""
        i, j = np.divmod(self.kept, len(self.second))
        kept, rest = j * len(self.first) + i, np.ones(len(products))
        rest[kept] = 0
        result = products.take(np.append(kept, 0), axis=0)
        result[-1] = rest @ products
        result += self.floor * totals
        return result
