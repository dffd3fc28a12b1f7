"""The passes over the rows that make an additive measurement model, and set the rows that stray from it apart."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import Histogram, lattice_step, quantiles
from deconv_lab.data.rows import Block, Tally
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement import error_classes, first_guess
from deconv_lab.measurement.additive import Additive, Rounding
from deconv_lab.measurement.error_classes import ErrorClasses
from deconv_lab.measurement.laws.algebra import Sum, side_by_side
from deconv_lab.measurement.laws.formulas import NoNoise, Uniform
from deconv_lab.measurement.model import Entries
from deconv_lab.measurement.prepared import BINS, Prepared
from deconv_lab.measurement.standardisation import Scale, Standardisation, constant

_PARTS = {1: 12, 2: 4}  # Of a step, over which the mean of coarsely rounded readings is spread.


def _informative(block: Block) -> Block:
    return block.without(np.isnan(block.values).all(axis=0))


def read(prepared: Prepared) -> Additive:
    plan, learned, d = prepared.plan, prepared.learned, len(prepared.plan.names)
    replication = None if plan.stated else prepared.replication  # Of all the columns.
    rows = prepared.measured
    rows = rows.map(_informative) if prepared.row_counts.partial else rows
    bins = (
        (prepared.histogram,)
        if d == 1 and rows is prepared.rows
        else tuple(Histogram.of(rows, j, *BINS[d]) for j in range(d))
    )
    for name, transform, histogram in zip(plan.names, plan.transforms, bins):
        if len(histogram) < 2 and not (len(histogram) and plan.stated is not None and plan.stated.per_row):
            raise constant(name, transform, histogram.lows, histogram.highs)
    offsets, bars = np.zeros(d), plan.bars
    rounding = [_rounding(prepared, j, histogram) for j, histogram in enumerate(bins)]
    classes = error_classes.of(prepared, rows, rounding[0].step, lambda: np.array([_least(each) for each in bins]))
    if plan.stated is not None and not bars:
        offsets = plan.stated.law.mean
    shape = (1 if plan.strata is None else len(plan.strata), len(classes.laws), *(len(each) + 1 for each in bins))
    if (
        np.prod(shape[:2]) == d == 1
        and prepared.row_counts.weight == prepared.row_counts.squares == prepared.row_counts.readings
    ):
        tally = Tally(np.arange(len(bins[0])), np.array([bins[0].weights] * 3))  # The histogram is the table.
    else:
        tally = rows.sum(partial(_tally, classes, bins, shape, bars))
    clusters, labels, *places = np.unravel_index(tally.keys, shape)
    values = np.array([np.append(histogram.values, np.nan)[k] for histogram, k in zip(bins, places)])
    weights, squares, counts = (
        tally.sums[0] / tally.sums[0].sum(),
        tally.sums[1] / tally.sums[0].sum() ** 2,
        tally.sums[2],
    )

    scales, sds = [], np.array([law.sd for law in classes.laws])[labels].T
    for j, y in enumerate(values):
        order = np.argsort(y, kind="stable")[: np.count_nonzero(~np.isnan(y))]
        centre, unit = first_guess.robust_unit(y[order], weights[order], sds[j, order])
        plain = Scale(centre, unit, float(offsets[j]), plan.transforms[j])
        scales.append(learned[j].scale(centre, unit) if j in learned else plain)
    frame = Standardisation(tuple(scales))
    values = (values - np.array([[scale.centre] for scale in scales])) / frame.scale[:, None]

    laws = frame.laws(classes.laws)
    sizes = tally.sums[3] / tally.sums[0] if len(tally.sums) > 3 else np.full(len(weights), frame.scale[0])
    model = Additive(
        frame=frame,
        entries=Entries(labels, values, weights, squares, clusters),
        blocks=classes.blocks,
        sizes=classes.sizes,
        strays=Outliers.none(d),
        strata=plan.strata,
        assign=classes.assign,
        single=None if replication is None else frame.laws([replication.single])[0],
        single_doubt=0.0 if replication is None else replication.quantities[0].model.size_doubt,
        slips=0 if replication is None else rows.sum(_slips),
        laws=laws,
        typical=laws if classes.typical is classes.laws else frame.laws(classes.typical),
        histograms=bins,
        rounding=tuple(rounding),
        bars=np.log(np.hypot(sizes, 1e-3 * _least(bins[0])) / frame.scale[0]) if bars else None,
    )
    far = np.zeros(len(weights), dtype=bool)
    for column in model.columns:
        far[column.strays()] = True
    if far.any():
        strays = Outliers(np.nan_to_num(values[:, far].T), weights[far], counts[far])
        model = replace(
            model,
            strays=strays,
            entries=model.entries.only(~far).normalised(),
            bars=None if model.bars is None else model.bars[~far],
        )
    if any(each.parts > 1 for each in rounding):
        model = _spread(model, np.array([learned[j].box if j in learned else 0 for j in range(d)]) / frame.scale)
    return model


def _slips(block: Block) -> int:
    return int(block.sides["slips"].sum())


def _least(histogram: Histogram) -> float:
    """An error bar too small to matter: a share of the narrowest range that holds a tenth of the readings."""
    values = quantiles(histogram.values, histogram.weights, np.linspace(0, 1, 21))
    spans = values[2:] - values[:-2]
    return 0.03 * float(spans[spans > 0].min()) if spans.any() else 1e-9 * (abs(float(values[0])) or 1)


def _rounding(prepared: Prepared, j: int, histogram: Histogram) -> Rounding:
    transform, d = prepared.plan.transforms[j], len(prepared.plan.names)
    values = histogram.values if transform is None else transform.inverse(histogram.values)
    origin = float(values[histogram.weights.argmax()])
    if quantity := prepared.learned.get(j):
        if quantity.box < quantity.sd:  # The noise then hides the lattice of the means.
            return Rounding()
        return Rounding(origin, quantity.step, _PARTS[d])
    if histogram.weights @ histogram.tied < 0.99 * histogram.weights.sum():
        return Rounding()
    return Rounding(origin, lattice_step(values, histogram.weights, prepared.row_counts.readings))


def _spread(model: Additive, boxes: Array) -> Additive:
    """The model with each entry spread evenly over a step, and its laws with it, so that no comb is left to fit."""
    entries, extra = model.entries, []
    for j, (box, rounding) in enumerate(zip(boxes, model.rounding)):
        parts = rounding.parts
        entries = entries.only(np.repeat(np.arange(len(entries.weights)), parts))
        entries.values[j] += np.resize((np.arange(parts) + 0.5) / parts - 0.5, len(entries.weights)) * box
        entries = replace(entries, weights=entries.weights / parts, squares=entries.squares / parts)
        extra.append(Uniform(width=float(box)) if parts > 1 else NoNoise())
    # The parts lie half of one off the lattice, so the edges between them lie on it.
    moved = tuple(replace(r, origin=r.origin + (r.parts > 1) * r.step / r.parts / 2) for r in model.rounding)
    laws = tuple(Sum((law, side_by_side(extra))) for law in model.laws)
    return replace(model, entries=entries, laws=laws, rounding=moved)


def _tally(classes: ErrorClasses, bins: Sequence[Histogram], shape: Sequence[int], bars: bool, block: Block) -> Tally:
    """By cluster, class and bins: the weight, the squared weight, the rows, and with `bars` their weighted sum."""
    keys: Any = 0 if classes.assign is None else classes.assign(block)
    if "clusters" in block.sides:
        keys = block.sides["clusters"].astype(np.intp) * shape[1] + keys
    for histogram, values in zip(bins, block.values):
        keys = keys * (len(histogram) + 1) + histogram.locate(values)
    one = np.ones(1)
    masses = one if block.weights is None else block.weights
    terms = [masses, block.sides.get("squares", masses), block.sides.get("counts", one)]
    if bars:
        terms.append(np.sqrt(block.sides["noise"][0]) * masses)
    return Tally.of(keys, terms)
