"""Each row as one value for each quantity, and the covariance of its normal error. Many columns are read this way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows
from deconv_lab.measurement.laws.algebra import Composite, Mixture
from deconv_lab.measurement.laws.bars import Normal
from deconv_lab.measurement.laws.formulas import NoNoise
from deconv_lab.measurement.occasions import Replicates
from deconv_lab.measurement.plan import Plan
from deconv_lab.measurement.prepared import Prepared, beside_replicates
from deconv_lab.measurement.replicates import Replication


def is_normal(noise: Any) -> bool:
    """Whether a noise, as the user gave it, is normal or nil. The error of a mean of replicates is taken to be."""
    if isinstance(noise, Mapping | list | tuple):
        return all(map(is_normal, noise.values() if isinstance(noise, Mapping) else noise))
    if isinstance(noise, Composite):
        return not isinstance(noise, Mixture) and is_normal(noise.parts)
    return "sd_plus" not in noise.given if isinstance(noise, Normal) else isinstance(noise, NoNoise | Replicates)


class Readings(NamedTuple):
    values: Array  # (d, n), on the working scale; NaN where a cell is missing.
    noise: Array  # (d, n) variances or (d, d, n) covariances. The last axis has one entry if all rows share it.
    weights: Array
    squares: Array


@dataclass(frozen=True, eq=False)
class NormalErrors:
    """Makes the `Readings` of a block of `rows(prepared)`."""

    plan: Plan
    replication: Replication | None
    factor: float

    @classmethod
    def of(cls, prepared: Prepared, factor: float) -> "tuple[Rows, NormalErrors]":
        """The rows, and their reader."""
        rows = prepared.measured if prepared.replication is None else prepared.transformed
        return rows, cls(prepared.plan, prepared.replication, factor)

    def __call__(self, block: Block) -> Readings:
        if self.replication is None:
            values, noise = self._stated(block)
        elif self.plan.stated is None:
            values, noise = self.replication.normal_means(block)
        else:
            block = beside_replicates(self.plan, self.replication, block)
            values, variances = self._stated(block)
            noise = variances * np.eye(len(values))[:, :, None]
            noise[np.ix_(self.plan.repeated, self.plan.repeated)] = block.sides["means"]
        return Readings(values, noise * self.factor**2, block.masses, block.squares)

    def _stated(self, block: Block) -> tuple[Array, Array]:
        stated, values = self.plan.stated, np.array(block.values)
        assert stated is not None
        d = len(values)
        if "noise" not in block.sides:
            cov = stated.law.cov
            return values - stated.law.mean[:, None], (cov if stated.joint else cov.diagonal())[..., None]
        variances, leans = block.sides["noise"][:d], block.sides["noise"][d : 2 * d]
        if any(len(column.bars) == 2 for column in stated.columns):  # Those of a split normal law.
            variances = variances * (1 + (3 - 8 / np.pi) * leans**2)
        if stated.joint is not None:  # One law, which a transform has stretched row by row.
            stretches = np.sqrt(variances) / np.maximum(stated.joint.sd[:, None], 1e-150)
            return values, stated.joint.cov[:, :, None] * stretches * stretches[:, None]
        if not stated.covariances:
            return values, variances
        covariances = np.empty((d, d, len(block)))
        covariances[range(d), range(d)] = variances
        upper = np.triu_indices(d, 1)
        covariances[upper] = covariances[upper[::-1]] = block.sides["noise"][2 * d :]
        return values, covariances
