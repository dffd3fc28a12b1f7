"""Readings of which some are only limits: how the user marks them."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import bounds, matching, partitions, tables
from deconv_lab.data.cleaning import Cleaner
from deconv_lab.data.rows import Block
from deconv_lab.measurement.censored_model import CensoredModel
from deconv_lab.measurement.scheme import Scheme, added_error, shown

if TYPE_CHECKING:
    from deconv_lab.measurement.plan import Plan
    from deconv_lab.measurement.prepared import Prepared
    from deconv_lab.measurement.source import Source

_SIGNS = {"below": -1, "above": 1}


class Censored(Scheme):
    """Some readings are known only to lie below or above a limit, which may differ from row to row.

    Text such as "<0.5" or ">100" in the data needs no mask.

    Parameters
    ----------
    noise : law, list of one law for each column, "replicates" or Replicates(subject=...)
        The error of a reading, before any limit hides it. A limit with no error bar bounds the true value.
    below, above : a mask shaped as the readings, the name of a column that holds one, or a number
        Where a mask is true, the reading is the limit. A number is a limit for every reading at or beyond it.

    References
    ----------
    Turnbull (1976), "The empirical distribution function with arbitrarily grouped, censored and truncated data",
    Journal of the Royal Statistical Society B 38, 290–295.

    Examples
    --------
    >>> import numpy as np
    >>> import deconv_lab as dl
    >>> rng = np.random.default_rng(0)
    >>> readings = rng.normal(2, 1, 20_000) + rng.normal(0, 0.7, 20_000)
    >>> cells = ["<1.5" if y < 1.5 else y for y in readings]
    >>> fit = dl.deconvolve(cells, dl.Censored(dl.Normal(sd=0.7)))
    >>> print(f"{1 - fit.cdf(3):.2f}, not {np.mean(readings > 3):.2f}")
    0.16, not 0.21
    """

    subject, additive = "readings that are only limits", True
    account = (
        "A reading beyond a limit entered the likelihood as the chance of such a reading; a limit with no error bar, "
        "as a bound on the true value. Beyond the outermost limit the fit is an extrapolation, with wider intervals."
    )

    def __init__(self, noise: Any, below: Any = None, above: Any = None) -> None:
        self.noise, self.quantity = added_error(noise, "Censored"), 0
        if getattr(self.noise, "episodic", None):
            raise ValueError(
                "Censored cannot take episodic amounts: a 0 and a reading below a limit mean different things."
            )
        given = {key: value for key, value in zip(_SIGNS, (below, above)) if value is not None}
        self.limits = {key: _limit(key, value) for key, value in given.items() if isinstance(value, Real | np.bool_)}
        self.given = {key: copy.copy(value) for key, value in given.items() if key not in self.limits}
        if self.limits.get("below", -math.inf) >= self.limits.get("above", math.inf):
            raise ValueError(f"below must be less than above; got {below!r} and {above!r}.")

    def __repr__(self) -> str:
        given = (f"{key}={shown(value)}" for key, value in {**self.limits, **self.given}.items())
        return f"Censored({', '.join([repr(self.noise), *given])})"

    def in_words(self, noise: str) -> str:
        return f"{noise}, with limits (the raw data put each such reading at its limit)"

    def parsed(self, data: Any) -> tuple[Any, Any]:
        return bounds.parsed(data)

    def sides(self, source: "Source") -> dict[str, Any]:
        given = {key: matching.looked_up(mask, source.picked, key) for key, mask in self.given.items()}
        given |= {} if source.marks is None else {"text": source.marks}
        return {
            f"{key} {k}": partitions.mapped(column, partial(_flags, key))
            for key, mask in given.items()
            for k, column in _shaped(mask, source, key)
        }

    def only(self, j: int) -> Self:
        other = copy.copy(self)
        other.quantity = self.quantity + j
        return other

    def cleaned(self, cleaner: Cleaner, block: Block) -> Block:
        """Each reading's mark goes in the side "limit k": −1 if it is below its limit, 1 if above, and otherwise 0."""
        values, sides, occasions = list(block.values), dict(block.sides), cleaner.occasions
        for k, y in enumerate(values):
            place, marks = self.quantity * occasions + k, np.zeros(len(block))
            for key in ("text", *_SIGNS):
                if (flags := sides.pop(f"{key} {place}", None)) is not None:
                    cleaner.refuse(block, y, flags * marks < 0, "A reading cannot be both below and above its limit")
                    marks = np.where(flags, flags, marks)
            cleaner.refuse(block, y, np.isnan(y) & (marks != 0), "A reading that is marked as a limit must hold it")
            for key, limit in self.limits.items():
                beyond = (_SIGNS[key] * (y - limit) >= 0) & (marks != -_SIGNS[key])
                values[k], marks = np.where(beyond, limit, values[k]), np.where(beyond, _SIGNS[key], marks)
            sides[f"limit {place}"] = marks
            _without_bars(sides, place, marks != 0)
        return cleaner(replace(block, values=values, sides=sides))

    def marks(self, occasions: int, block: Block) -> Array:
        """The (columns of readings, rows) marks of clean rows."""
        return np.array([block.sides[f"limit {self.quantity * occasions + k}"] for k in range(len(block.values))])

    def require(self, plan: "Plan") -> None:
        if len(plan.names) > 2:
            raise ValueError(
                f"Censored fits up to 2 columns jointly; the data have {len(plan.names)}. Use independent=True, or fit "
                "pairs of columns."
            )

    def learned(self, prepared: "Prepared", whole: "Prepared | None") -> "Prepared":
        return prepared.with_replication(whole, partial(self.marks, prepared.plan.occasions))

    def measurement(self, prepared: "Prepared") -> CensoredModel:
        return CensoredModel.of(prepared)


def _limit(key: str, value: Any) -> float:
    if isinstance(value, bool | np.bool_) or not math.isfinite(value):
        raise ValueError(f"{key} must be a mask with an entry for each reading, or a finite limit; got {value!r}.")
    return float(value)


def _flags(key: str, column: Any) -> Any:
    """A mask as marks. A gap in it is false."""
    if key != "text" and not partitions.is_lazy(column) and (wrong := (column != 0) & (np.abs(column - 1) > 0)).any():
        raise ValueError(
            f"{key} must be true or false for each reading; got {column[wrong][0]:g}. For a column of limits, put each "
            "in place of its reading, and mark those rows."
        )
    return np.nan_to_num(column) * _SIGNS.get(key, 1)


def _shaped(mask: Any, source: "Source", what: str) -> Iterator[tuple[int, Any]]:
    """The columns of something that is shaped as the readings, each with its place among theirs."""
    occasions, subjects = source.occasions, source.subjects
    if isinstance(mask, Mapping) and tables.split(mask, what) is None:
        if unknown := [name for name in mask if str(name) not in source.names]:
            raise ValueError(f"{what} names {unknown[0]!r}, but the data have {', '.join(map(repr, source.names))}.")
        parts = [(part, [source.names.index(str(name))]) for name, part in mask.items()]
    else:
        parts = [(mask, list(range(len(source.names))))]
    for part, quantities in parts:
        places = [j * occasions + k for j in quantities for k in range(occasions)]
        table = source.table if subjects is None else subjects.long
        found = matching.beside(matching.looked_up(part, source.picked, what), table, what)
        own = quantities if subjects else [k for k in places if table.names[k]]
        names = [table.names[k] for k in own]
        order = matching.order(found.names, names, what) if found.named else None
        if order is None and len(found.columns) != len(own):
            raise ValueError(f"{what} has {len(found.columns)} column(s), but the readings have {len(own)}.")
        columns = [found.columns[k] for k in order or range(len(own))]
        if subjects is None:
            yield from zip(own, columns)
        else:
            long = tables.Table(tuple(names), tuple(columns), (None,) * len(own))
            yield from zip(places, replace(subjects, long=long).wide()[0].columns)


def _without_bars(sides: dict[str, Array], j: int, limits: Array) -> None:
    """Make exact those limits in column j that lack an error bar, and mark them in the side "exact j"."""
    bars = [name for name in sides if name.split()[:2] == ["bar", str(j)]]
    if bars and (exact := limits & np.isnan([sides[name] for name in bars]).any(axis=0)).any():
        covariances = [name for name in sides if name.startswith("cov ") and str(j) in name.split()]
        sides |= {name: np.where(exact, 0, sides[name]) for name in bars + covariances} | {f"exact {j}": exact}
