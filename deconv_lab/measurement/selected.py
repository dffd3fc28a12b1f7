"""Rows that were kept with a known chance, given their readings.

The likelihood of a row is p(y | x) × chance(y), over the chance that any row is kept. Weighting rows by 1 / chance
would need every reading to have some chance, and would be at the mercy of the few rows that had little.
"""

import inspect
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block
from deconv_lab.distributions.draws import Draws
from deconv_lab.measurement import first_guess, reading
from deconv_lab.measurement.additive import Additive
from deconv_lab.measurement.model import FAR, Cells
from deconv_lab.measurement.occasions import Replicates
from deconv_lab.measurement.scheme import Scheme, added_error
from deconv_lab.numerics.knots import Pilot, midpoints, subdivide

if TYPE_CHECKING:
    from deconv_lab.measurement.plan import Plan
    from deconv_lab.measurement.prepared import Prepared
    from deconv_lab.measurement.source import Source

_PARTS = 4  # Of a cell of readings, within each of which the chance is taken to be even,
_SAMPLES = 8  # and the points in each at which it is evaluated.
_BEYOND = 5.0  # How far X may go on a side where rows are all but never kept, in robust sds of the readings.
_BLIND = 0.1  # Values that are kept less often than this, against those that were, have no shape that the data show.
_TILT = 1.0  # The prior sd of the log of the factor by which their density may be wrong, one sd further out.


class Selected(Scheme):
    """Each row was kept with a known chance, given its readings. The fit is of all rows, seen or not.

    Parameters
    ----------
    noise : law
        The error of a reading, before any selection.
    chance : function
        From an array of readings, in the data's units, to their chances of being kept. If it has a parameter named
        `sd`, it also gets the sds of those readings' errors.

    References
    ----------
    Andrews and Kasy (2019), "Identification of and correction for publication bias", American Economic Review 109,
    2766–2794.

    Examples
    --------
    >>> import numpy as np
    >>> import deconv_lab as dl
    >>> rng = np.random.default_rng(0)
    >>> readings = rng.normal(0, 1, 40_000) + rng.normal(0, 0.5, 40_000)
    >>> def completeness(y):
    ...     return np.interp(y, [-1, 1], [0.1, 1])
    >>> seen = readings[rng.random(40_000) < completeness(readings)]
    >>> fit = dl.deconvolve(seen, dl.Selected(dl.Normal(sd=0.5), chance=completeness))
    >>> print(f"{fit.cdf(0):.1f}, not {np.mean(seen <= 0):.1f}")
    0.5, not 0.2
    """

    subject, additive = "rows that were selected by their readings", True
    account = (
        "Each row was taken to have been kept with a known chance, given its readings, and the likelihood was "
        "conditioned on its being kept. So the estimate is of all rows, seen or not."
    )

    def __init__(self, noise: Any, chance: Callable[..., Any]) -> None:
        self.noise, self.chance = added_error(noise, "Selected"), chance
        if isinstance(self.noise, Replicates):
            raise TypeError(
                "Selected needs a stated noise, such as Normal(sd=...): it cannot learn one from replicates."
            )
        if not callable(chance):
            raise TypeError(
                "chance must be a function of the readings, since the fit needs it for rows that were not seen too; "
                f"got {reprlib.repr(chance)}. For a table of completeness, use lambda y: np.interp(y, values, chances)."
            )
        try:
            self.takes_sd = "sd" in inspect.signature(chance).parameters
        except ValueError:  # A built-in function may have no signature.
            self.takes_sd = False

    def __repr__(self) -> str:
        return f"Selected({self.noise!r}, chance=<lambda>)"

    def in_words(self, noise: str) -> str:
        return f"{noise}, with selection (the raw data are the rows that were kept)"

    def sides(self, source: "Source") -> dict[str, Any]:
        if len(source.names) > 1:
            raise ValueError(f"Selected takes one column of readings; got {', '.join(map(repr, source.names[:5]))}.")
        return {}

    def require(self, plan: "Plan") -> None:
        if self.takes_sd and plan.original:
            raise ValueError('A chance that takes sd needs noise_scale="transformed", or no transform.')

    def measurement(self, prepared: "Prepared") -> "SelectedModel":
        plain = reading.read(prepared)
        replace(prepared, kept=prepared.rows.map(_remembered)).measured.sum(
            partial(self._require_possible, prepared.plan)
        )
        return SelectedModel(**{field.name: getattr(plain, field.name) for field in fields(plain)}, scheme=self)

    def chances(self, readings: Array, sds: Array) -> Array:
        """The user's function, checked."""
        call = partial(self.chance, sd=np.broadcast_to(sds, readings.shape)) if self.takes_sd else self.chance
        with np.errstate(all="ignore"):
            try:
                result = np.broadcast_to(np.asarray(call(readings), dtype=float), readings.shape)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"chance must take an array of readings and give a number for each (use np.where, not if): {error}"
                ) from error
        result = np.where(np.isnan(result), 0, result)  # Such as a function of the logarithm, at readings below 0.
        if (wrong := (result < 0) | (result > 1 + 1e-9)).any():
            raise ValueError(
                f"chance must lie between 0 and 1 for any reading, seen or not; got {result[wrong][0]:g} at "
                f"{readings[wrong][0]:g}. np.clip keeps it there."
            )
        return result

    def _require_possible(self, plan: "Plan", block: Block) -> int:
        assert plan.stated is not None
        block = block.without(np.isnan(block.values[0]))
        readings, sds = block.sides["read"], np.sqrt(block.sides["noise"][0]) if plan.bars else plan.stated.law.sd
        if (never := self.chances(readings, sds) == 0).any():
            raise ValueError(
                f"The row at position {block.places[never][0]} reads {readings[never][0]:g}, where chance is 0, and "
                "yet it was kept. Check the function, or leave such rows out."
            )
        return len(block)


def _remembered(block: Block) -> Block:
    return block.with_sides(read=block.values[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class SelectedModel(Additive):
    scheme: Selected

    selective = True

    def _chances(self, label: int, z: Array) -> Array:
        """Of one class's readings, in standard units."""
        (scale,), (rounding,) = self.frame.columns, self.rounding
        y, step = scale.reading(z), rounding.step
        y = rounding.origin + step * np.rint((y - rounding.origin) / step) if step else y
        return self.scheme.chances(y, self.laws[label].sd * scale.scale)

    def column(self, j: int) -> first_guess.Column:
        """With each row standing for those like it that were lost, up to a point."""
        plain = super().column(j)
        chances = np.empty(len(plain.values))
        for label in np.unique(plain.classes):
            chances[plain.classes == label] = self._chances(label, plain.values[plain.classes == label])
        weights = plain.weights / np.maximum(chances, plain.weights @ chances / 10 + 1e-300)
        return replace(plain, weights=weights / weights.sum())

    @cached_property
    def _seen(self) -> tuple[Array, Array]:
        """True values, and how often each is kept, over how often those near the readings are."""
        (column,) = self.columns
        low, high = np.arcsinh(column.values[[0, -1]] + 2 * _BEYOND * np.array([-1, 1]))
        edges = np.sinh(np.linspace(low, high, 300))
        x, readings = midpoints(edges), np.r_[-FAR, edges[1:-1], FAR]
        seen = self.shares @ [self._chances(k, x) @ t.matrix([readings], [edges]) for k, t in enumerate(column.tables)]
        return x, seen / max(column.weights @ np.interp(column.values, x, seen), 1e-300)

    @property
    def visible(self) -> Array:
        x, seen = self._seen
        return np.r_[-np.inf, x[1:-1], np.inf][np.flatnonzero(seen >= min(_BLIND, seen.max()))[[0, -1]]][None]

    @cached_property
    def pilots(self) -> tuple[Pilot, ...]:
        """Selection narrows the readings, so X may be wider than they suggest, and reach where none was kept."""
        (column,) = self.columns
        pilot, outwards = column.pilot(), np.array([-1, 1])
        lost = np.clip(1 - np.interp(column.values[[0, -1]] + outwards, *self._seen), 0, 1) ** 4
        low, high = pilot.reach + _BEYOND * lost * outwards
        return (replace(pilot, reach=(low, high), scale=max(pilot.scale, float(lost.max()))),)

    def cells(self, knots: Sequence[Array]) -> Cells:
        from scipy.sparse import block_diag, csr_array

        plain, layout, sums = super().cells(knots), [], []
        held = np.bincount(plain.members, minlength=len(plain.classes)) > 0
        for label, (edges,), _ in plain.layout:
            fine = _finer(edges[1:-1], knots[0], self.laws[label].sd[0])
            points = midpoints(subdivide(np.pad(fine, 1, "edge"), _SAMPLES))
            chances = self._chances(label, points).reshape(-1, _SAMPLES).mean(axis=1)
            homes, parts = np.searchsorted(edges[1:-1], np.r_[-FAR, fine], "right"), np.arange(len(chances))
            chances += 1e-6 * held[plain.classes == label][homes]  # A row's own error bar may be what let it in.
            sums.append(csr_array((chances, (homes, parts))))
            layout.append((label, [np.r_[-FAR, fine, FAR]], parts))
        return replace(plain, layout=(layout, block_diag(sums, format="csr")))

    def matrix(self, cells: Cells, values: Sequence[Array]) -> Array:
        layout, sums = cells.layout
        return np.asarray(sums @ super().matrix(replace(cells, layout=layout), values))

    def widened(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Each draw has more or less than the fit expects, the further its values lie beyond those that are seen."""
        (knots,), ((low, high),) = draws.knots, self.visible
        depths = np.maximum([low - knots, knots - high], 0) / self.pilots[0].scale
        masses = draws.masses * np.exp(rng.normal(0, _TILT, (len(draws), 2)) @ np.sqrt(depths))
        return replace(draws, masses=masses / masses.sum(axis=1, keepdims=True))

    @property
    def concerns(self) -> tuple[str, ...]:
        low, high = self.pilots[0].reach
        found = [
            f"True values {where} {float(self.frame.to_user(0, end)):.3g} are all but never kept, so the fit "
            "extrapolates there. Every share of the whole rests on that: read the intervals, not the fit."
            for where, end in zip(("below", "above"), self.visible[0])
            if low < end < high
        ]
        return (*super().concerns, *found)

    def require_room(self, names: Sequence[str], factor: float) -> None:
        """The readings that are kept may well be narrower than their noise."""

    def from_readings(self) -> None:
        return None


def _finer(edges: Array, knots: Array, sd: float) -> Array:
    """The edges with their gaps cut into parts, and more beyond their ends as far as any reading goes."""
    ends = np.array([min(edges[0], knots[0]), max(edges[-1], knots[-1])])
    more = np.r_[subdivide(knots, _PARTS), (ends + sd * np.linspace(0, 5, 12)[:, None] * [-1, 1]).ravel()]
    return np.union1d(subdivide(edges, _PARTS), more[(more < edges[0]) | (more > edges[-1])])
