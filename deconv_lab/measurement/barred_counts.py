"""Counts that came as readings with error bars, and are modelled as the Poisson counts that they are."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from deconv_lab.data.rows import Block, Rows
from deconv_lab.measurement.counts import CountModel, Poisson
from deconv_lab.measurement.prepared import Prepared


@dataclass(frozen=True, eq=False, kw_only=True)
class BarredCounts(CountModel):
    """Of one column. The size of its `law` is the inverse of the step between readings."""

    @classmethod
    def with_step(cls, prepared: Prepared, step: float) -> CountModel:
        return cls.of(Poisson(1 / step), replace(prepared, kept=prepared.rows.map(partial(_counted, 1 / step))))

    def rows(self, prepared: Prepared) -> Rows:
        return prepared.rows.map(partial(_counted, self.law.given["exposure"]))


def _counted(exposure: float, block: Block) -> Block:
    return replace(block, values=[np.maximum(block.values[0], 0)]).with_sides(size=np.full(len(block), exposure))
