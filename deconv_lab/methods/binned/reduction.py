"""From clean rows to a `BinnedData`, whether their noise is one law, error bars or learned from replicates."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.cleaning import RowCounts
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.data.window import Compression, Constant, Window, find_window
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement import error_classes
from deconv_lab.measurement.first_guess import Column
from deconv_lab.measurement.laws.algebra import centred, marginal
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.room import require_room
from deconv_lab.measurement.standardisation import Scale, Standardisation, constant
from deconv_lab.methods.binned.binning import binned, thrown_by_noise
from deconv_lab.methods.binned.heterogeneity import heterogeneity, misfit
from deconv_lab.methods.binned.retesting import refuse_retesting
from deconv_lab.methods.binned.sample import BinnedData

_TOO_WIDE = 4.0  # Noise of more than this many sd of the data lets nothing of X's shape through.
# A compressed stretch has an even density, which noise up to this many sd leaves as it is. Shrinking such bars too
# would only make their size depend on the reading.
_HARMLESS = 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class CompressedScale(Scale):
    """The units of a column whose gaps and sparse tails were shortened. `compression` is in standard units."""

    compression: Compression

    def reading(self, z: Array) -> Array:
        return super().reading(self.compression.inverse(z))

    def standard_reading(self, y: Array) -> Array:
        return self.compression.forward(super().standard_reading(y))

    def to_user(self, z: Array) -> Array:
        return self._plain.to_user(self.compression.inverse(z))

    def to_standard(self, x: Array) -> Array:
        z = self._plain.to_standard(x)
        return np.where(np.isfinite(z), self.compression.forward(z), z)

    @property
    def floor(self) -> float:
        return float(self.compression.forward(np.array(super().floor)))

    @property
    def _plain(self) -> Scale:
        return Scale(**{name: value for name, value in vars(self).items() if name != "compression"})


@dataclass(frozen=True, eq=False)
class Reduction:
    """All that a fit needs of the rows."""

    names: tuple[str, ...]
    sample: BinnedData
    outliers: Outliers
    frame: Standardisation
    row_counts: RowCounts
    learned: bool = False  # From replicates.

    def with_noise_scaled(self, factor: float) -> "Reduction":
        if factor == 1:
            return self
        _require_room(self, factor)
        noises = tuple(centred(noise, factor) for noise in self.sample.noises)
        return replace(self, sample=replace(self.sample, noises=noises), frame=self.frame.with_noise_scaled(factor))


def reduce(prepared: Prepared) -> Reduction:
    plan, rows, counts, replication = prepared.plan, prepared.measured, prepared.row_counts, prepared.replication
    stated, windows, offsets = plan.stated, _windows(rows, prepared, counts), np.zeros(len(plan.names))
    bars = stated if plan.bars else None
    if stated is not None and len(plan.repeated) > 1:
        raise ValueError(
            "Beside a stated noise, the kernel and pointwise methods take replicates of only one quantity. The "
            "likelihood method takes more, if that noise is normal."
        )
    if bars:
        rows, counts, windows = _informative(rows, prepared, counts, windows)
    if any(window.compression for window in windows):
        rows = rows.map(partial(_compressed, windows, bars.pairs if bars else None))
    unit = np.array([window.scale for window in windows])
    if bars and replication:
        classes = error_classes.of_mixed(rows, prepared, 0.03 * unit)
    elif replication is not None:
        classes = error_classes.of_means(rows, replication, by_spread=False)
    elif bars:
        classes = error_classes.of_bars(rows, bars, 0.03 * unit)
    elif stated is not None:
        classes, offsets = error_classes.shared(stated.law), stated.law.mean
    rows = rows if classes.assign is None else rows.map(partial(_classed, classes.assign))
    sample, outliers = binned(rows, windows, [centred(law, 1 / unit) for law in classes.laws], counts, plan.strata)
    if outliers.count and not bars and (thrown := thrown_by_noise(sample, outliers)).any():
        gone = Counter({"thrown far out by the noise": round(outliers.counts[thrown].sum())})
        counts, outliers = replace(counts, left_out=counts.left_out + gone), outliers.without(thrown)
    frame = Standardisation(tuple(_scale(prepared, j, window, offsets[j]) for j, window in enumerate(windows)))
    sample = replace(sample, heterogeneity=tuple(heterogeneity(sample)), misfit=misfit(sample))
    for j in plan.repeated:
        if sample.heterogeneity[j]:
            refuse_retesting(prepared, j, _centre(windows[j]))
    reduction = Reduction(plan.names, sample, outliers, frame, counts, learned=replication is not None)
    _require_room(reduction, 1)
    return reduction


def _windows(rows: Rows, prepared: Prepared, counts: RowCounts) -> list[Window]:
    plan, windows = prepared.plan, []
    if prepared.replication is not None and plan.stated is None:
        sds = np.array([quantity.sd for quantity in prepared.replication.quantities])
    else:  # Error bars are compressed along with their readings, so they need no room.
        sds = np.zeros(len(plan.names)) if plan.bars or not plan.stated else plan.stated.law.sd
    for j, (name, scale) in enumerate(zip(plan.names, plan.transforms)):
        try:
            windows.append(find_window(rows, j, len(plan.names), counts.readings, float(sds[j])))
        except Constant as tied:
            raise constant(name, scale, np.array([tied.extent.low]), np.array([tied.extent.high])) from None
    return windows


def _scale(prepared: Prepared, j: int, window: Window, offset: float) -> Scale:
    centre, unit, compression = _centre(window), window.scale, window.compression
    scale = Scale(centre, unit, float(offset), prepared.plan.transforms[j])
    if j in prepared.learned:
        scale = prepared.learned[j].scale(centre, unit)
    if compression is None:
        return scale
    standard = Compression((compression.values - centre) / unit, (compression.places - window.centre) / unit)
    return CompressedScale(**vars(scale), compression=standard)


def _centre(window: Window) -> float:
    """The median on the working scale."""
    return window.centre if window.compression is None else float(window.compression.inverse(np.array(window.centre)))


def _classed(assign: Callable[[Block], Array], block: Block) -> Block:
    return block.with_sides(classes=assign(block))


def _compressed(windows: Sequence[Window], pairs: Sequence[tuple[int, int]] | None, block: Block) -> Block:
    """The rows on the windows' scales. Error bars, which have covariances for these `pairs`, shrink with them."""
    if pairs is not None:
        one = np.ones(len(block))
        slopes = [
            np.clip(_HARMLESS * w.scale / np.sqrt(v + 1e-300), w.compression.slope(x), 1) if w.compression else one
            for w, x, v in zip(windows, block.values, block.sides["noise"])
        ]
        factors = [*np.square(slopes), *[one] * len(slopes), *(slopes[i] * slopes[j] for i, j in pairs)]
        block = block.with_sides(noise=block.sides["noise"] * factors)
    return replace(block, values=[window.compressed(x) for window, x in zip(windows, block.values)])


def _informative(
    rows: Rows, prepared: Prepared, counts: RowCounts, windows: list[Window]
) -> tuple[Rows, RowCounts, list[Window]]:
    """Without the rows whose bars dwarf the data. Pooling would give them no weight, but no bins can span them.

    If their readings lie to one side, their bars are large because their values are, and they stay.
    """
    for _ in range(12):  # Such rows also widen the scale by which they are judged.
        count, lean, variance = rows.sum(partial(_lean, windows))
        if not 0 < count < counts.rows / 1.1 or (lean**2 > 3.5**2 * variance).any():
            break
        rows = rows.map(partial(_without_wide, windows))
        counts = RowCounts.of(rows)
        counts.require_enough()
        windows = _windows(rows, prepared, counts)
    return rows, counts, windows


def _wide(windows: Sequence[Window], block: Block) -> tuple[Array, Array]:
    """Whether each cell's bar is too wide to tell anything, and its distance from the centre in its own bars."""
    centre, scale = np.array([(_centre(window), window.scale) for window in windows]).T[:, :, None]
    bars = np.sqrt(block.sides["noise"][: len(windows)])
    scores = (np.array(block.values) - centre) / np.maximum(bars, 1e-9 * scale)
    return (bars > _TOO_WIDE * scale) & (np.abs(scores) < 12), scores


def _lean(windows: Sequence[Window], block: Block) -> Sums:
    """The count of wide bars; and the sum of their scores, with its variance if noise alone put them there."""
    wide, scores = _wide(windows, block)
    return Sums((wide.any(axis=0).sum(), (wide * scores) @ block.masses, wide @ block.squares))


def _without_wide(windows: Sequence[Window], block: Block) -> Block:
    return block.without(_wide(windows, block)[0].any(axis=0), "with an error bar too large to tell anything")


def _require_room(reduction: Reduction, factor: float) -> None:
    sample = reduction.sample
    for j, (axis, name, unit) in enumerate(zip(sample.axes, reduction.names, reduction.frame.scale)):
        masses = sample.margin(j)
        labels, places = np.divmod(np.flatnonzero(masses != 0), axis.size)
        laws, none = [marginal(noise, j) for noise in sample.noises], np.empty(0)
        column = Column(axis.nodes[places], masses[labels, places], labels, laws, (), none, sample.n, none)
        require_room(column, name, unit, factor=factor, leeway=1, learned=reduction.learned)
