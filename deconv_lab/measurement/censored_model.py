"""The likelihood of readings that are a value plus an error, of which some are known only to lie beyond a limit.

Why a row has the limit that it has is taken to say nothing more of X. So a limit is one cell that is open at an end,
cells may overlap, and only those that hold a row enter the likelihood. With replicates, a row's value is the mean of
its uncensored readings, or else its tightest limit; each further limit multiplies its likelihood by a tail chance.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import quantiles
from deconv_lab.data.rows import Block, Rows, Tally, hashed
from deconv_lab.distributions.draws import Draws
from deconv_lab.measurement import first_guess, reading
from deconv_lab.measurement.additive import Additive
from deconv_lab.measurement.error_table import ErrorTable, tabulate
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.measurement.model import FAR, Cells, RowLikelihood
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.replicates import Quantity, unrounded
from deconv_lab.numerics.knots import Pilot, midpoints, subdivide
from deconv_lab.numerics.survival import completed, tobit

_SIGNS = np.array([-1, 1])  # Below a limit, and above it.
_COMMONEST = {1: 24, 2: 4}  # By dimension: the limits of a class that are edges. Others go to the nearest edge.
_STRETCH = 1.0  # The prior sd of the log factor by which the distance beyond the outermost limit may be wrong.
_POINTS = 400  # At which the checks compare two CDFs.
_GUESSES = 4000  # Values that stand for the rows in a first guess.


class Kinds(NamedTuple):
    """What limits say of some rows, which lie along the last axis."""

    marks: Array  # (d, ·): −1 if the true reading is below the row's value, 1 if above, and otherwise 0.
    exact: Array  # (d, ·): whether that limit bounds the true value.
    counts: Array  # (d, 2, ·): further readings that are below and above a limit,
    limits: Array  # and those limits.

    @classmethod
    def unpacked(cls, side: Array, d: int) -> "Kinds":
        further = side[2 * d :] if len(side) > 2 * d else np.broadcast_to(0.0, (4 * d, side.shape[1]))
        return cls(side[:d].round(), side[d : 2 * d].round(), *further.reshape(2, d, 2, -1))

    def only(self, chosen: Array) -> "Kinds":
        return Kinds(*(part[..., chosen] for part in self))

    @property
    def simple(self) -> Array:
        """Whether a row has no limit at all."""
        return np.asarray(~self.marks.any(axis=0) & ~self.counts.any(axis=(0, 1)))

    @property
    def codes(self) -> Array:
        """Whole numbers that agree where rows have the same marks and further limits."""
        return np.vstack([self.marks, *self.counts, *np.rint(1000 * self.limits * (self.counts > 0))])

    @property
    def pattern(self) -> Array:
        """One number for the columns that are `exact`."""
        return (2 ** np.arange(len(self.exact)) @ self.exact).astype(np.intp)


class _Layout(NamedTuple):
    plain: Cells  # Every cell between the edges of each class.
    boxes: Any  # A sparse matrix that adds those up to the model's own cells,
    kinds: Kinds  # whose further limits these are.


@dataclass(frozen=True, eq=False, kw_only=True)
class CensoredModel(Additive):
    kinds: Kinds  # Of the entries, with limits in standard units.
    labels: Array  # Of the classes: pattern × 1000 + the class of the error.
    first: Array | None  # With replicates of a lone quantity: the values, marks and weights of rows' first readings.

    explains_zeros = True

    @classmethod
    def of(cls, prepared: Prepared) -> "CensoredModel":
        plan, replication, d = prepared.plan, prepared.replication, len(prepared.plan.names)
        prepared = _described(prepared)
        steps = np.ones(d) if replication is None else np.array([each.sd / 4 for each in replication.quantities])
        tally = prepared.rows.sum(partial(_tally, steps))
        kinds, size = Kinds.unpacked(tally.sums[1:] / tally.sums[0], d), len(tally.keys)
        for name, marks in zip(plan.names, kinds.marks):
            if abs(marks.sum()) == size:
                where = "below" if marks[0] < 0 else "above"
                raise ValueError(f"Every reading of {name!r} is {where} its limit, so nothing locates the true values.")
        # Rows of different kinds are kept apart in the entries as if they were different clusters.
        units = np.zeros(size * (1 if plan.strata is None else len(plan.strata)))
        rows = prepared.rows.map(partial(_by_kind, steps, tally.keys))
        plain = reading.read(replace(prepared, kept=rows, plan=replace(plan, strata=units)))
        centres, scale = np.array([column.centre for column in plain.frame.columns]), plain.frame.scale
        clusters, which = np.divmod(plain.entries.clusters, size)
        kinds = kinds._replace(limits=(kinds.limits - centres[:, None, None]) / scale[:, None, None]).only(which)
        # A limit with no error bar hides the size of its error, so its class has a block of its own.
        labels, classes = np.unique(1000 * kinds.pattern + plain.entries.classes, return_inverse=True)
        patterns, own = np.divmod(labels, 1000)
        first = rows.sum(partial(_first, centres[0], scale[0])).sums if replication and d == 1 else None
        changes: dict[str, Any] = {
            "entries": replace(plain.entries, classes=classes, clusters=clusters),
            "strata": plan.strata,
            "blocks": plain.blocks[own] + 1000 * patterns,
            "sizes": plain.sizes[own],
            "laws": tuple(plain.laws[k] for k in own),
            "typical": tuple(plain.typical[k] for k in own),
        }
        return cls(
            **{field.name: getattr(plain, field.name) for field in fields(plain)} | changes,
            kinds=kinds,
            labels=labels,
            first=None if first is None else np.array([*(first[1:] / first[0]), first[0]]),
        )

    def require_room(self, names: Sequence[str], factor: float) -> None:
        """Only where most rows have a reading: else the spread is a guess."""
        if (self.kinds.marks != 0).any(axis=0) @ self.entries.weights < 0.5:
            super().require_room(names, factor)

    def rows(self, prepared: Prepared) -> Rows:
        return _described(prepared).measured

    def for_rows(self, prepared: Prepared) -> "CensoredModel":
        plain, patterns = super().for_rows(_described(prepared)), 2**self.dimension
        assert isinstance(plain, CensoredModel)
        labels = (1000 * np.arange(patterns)[:, None] + np.arange(len(plain.laws))).ravel()
        other = replace(
            plain, laws=plain.laws * patterns, typical=plain.typical * patterns, labels=labels, single=self.single
        )
        vars(other)["_chance_of_bar"] = self._chance_of_bar if self.kinds.exact.any() else None
        return other

    def classify(self, block: Block) -> Array:
        own, kinds = super().classify(block), Kinds.unpacked(block.sides["kind"], self.dimension)
        return np.where(own < 0, -1, np.searchsorted(self.labels[:-1], 1000 * kinds.pattern + own))

    def _limits(self, j: int, z: Array, marks: Array) -> Array:
        """Values with their limits moved to an edge between rounded readings.

        A limit takes in the readings that equal it, unless some such reading was reported as it is.
        """
        scale, rounding = self.frame.columns[j], self.rounding[j]
        if rounding.step and self.single is None:
            values, limited = self.entries.values[j], self.kinds.marks[j] != 0
            strict = np.isin(values[limited], values[~limited]).any()
            steps = (scale.reading(z) - rounding.origin) / rounding.step
            edges = rounding.origin + rounding.step * marks * (
                np.floor(marks * steps + (1e-6 if strict else -1e-6)) + 0.5
            )
            moved = scale.standard_reading(edges)
            return np.where((marks != 0) & np.isfinite(moved), moved, z)
        return z + 1e-9 * marks

    @cached_property
    def values(self) -> Array:
        """Of the entries."""
        return np.array([self._limits(j, *each) for j, each in enumerate(zip(self.entries.values, self.kinds.marks))])

    def column(self, j: int) -> first_guess.Column:
        """With each limit's rows spread beyond it, as a normal law would have them."""
        from scipy.special import log_ndtr, ndtri_exp

        plain = super().column(j)
        marks = self.kinds.marks[j, plain.order]
        if not marks.any():
            return plain
        some = quantiles(np.arange(len(marks)), plain.weights, (np.arange(1000) + 0.5) / 1000)
        mean, sd = tobit(plain.values[some], marks[some])
        copies = np.where(marks, np.ceil(_GUESSES * plain.weights), 1).astype(np.intp)
        source = np.repeat(np.arange(len(marks)), copies)
        values, marks = plain.values[source], marks[source]
        levels = np.log((0.5 + 0.618034 * np.arange(len(source))) % 1 * 0.999 + 0.001)
        beyond = mean - marks * sd * ndtri_exp(log_ndtr(marks * (mean - values) / sd) + levels)
        values = np.where(marks, beyond, values)
        order = np.argsort(values, kind="stable")
        source = source[order]
        return replace(
            plain,
            values=values[order],
            weights=(plain.weights / copies)[source],
            classes=plain.classes[source],
            steps=np.maximum(
                plain.steps[source], np.abs(values[order] - plain.values[source])
            ),  # No detail lies there.
            order=plain.order[source],
            bars=None if plain.bars is None else plain.bars[source],
        )

    @cached_property
    def pilots(self) -> tuple[Pilot, ...]:
        # With more rows than guesses, each guess would pass for a cluster.
        pilots = [replace(column.pilot(), n=min(column.n, _GUESSES)) for column in self.columns]
        # The standard unit, which bounds a pilot's scale, saw none of the spread beyond the limits.
        widths = [float(np.ptp(quantiles(each.points, each.weights, [0.1, 0.9]))) / 2.563 for each in pilots]
        return tuple(replace(pilot, scale=max(pilot.scale, width)) for pilot, width in zip(pilots, widths))

    def _edges(self, j: int, label: int, knots: Array) -> Array:
        own = (self.entries.classes == label) & (self.kinds.marks[j] != 0)
        limits, which = np.unique(self.values[j, own], return_inverse=True)
        commonest = np.argsort(-np.bincount(which, self.entries.weights[own]))[: _COMMONEST[self.dimension]]
        return np.unique(np.r_[super()._edges(j, label, knots), limits[commonest], limits[:1], limits[-1:]])

    def cells(self, knots: Sequence[Array]) -> Cells:
        from scipy.sparse import block_diag, csr_array

        plain, entries, d = super().cells(knots), self.entries, self.dimension
        members, layout, boxes, firsts = np.empty_like(plain.members), [], [], list[Array]()
        bounds, reported = [], []
        for label, edges, _ in plain.layout:
            own, sizes = np.flatnonzero(entries.classes == label), [len(e) - 1 for e in edges]
            kinds = self.kinds.only(own)
            spans = np.array([_spans(*each) for each in zip(edges, self.values[:, own], kinds.marks)])
            keys = hashed([*spans.reshape(2 * d, -1), *kinds.codes])
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
            members[own], spans = sum(map(len, firsts)) + which, spans[..., first]
            inside = [(a[:, None] <= np.arange(n)) & (np.arange(n) < b[:, None]) for (a, b), n in zip(spans, sizes)]
            box, simple = reduce(_outer, inside).reshape(len(first), -1), kinds.simple
            chances = self._uncovered(own, edges) * np.average(simple, weights=entries.weights[own])
            # One more cell has the readings that no row had. Two columns have one more plain cell, which is empty.
            boxes.append(
                csr_array(np.pad(np.vstack([box, chances * ~box[simple[first]].any(axis=0)]), [(0, 0), (0, d - 1)]))
            )
            reported.append(np.r_[box @ chances * simple[first], 1])
            firsts.append(own[np.r_[first, 0]])
            layout.append((label, edges, np.arange(np.prod(sizes))))
            bounds.append([np.c_[e[span], [-FAR, FAR]] for e, span in zip(edges, spans)])
        chosen, (lows, highs) = np.concatenate(firsts), np.concatenate(bounds, axis=2).swapaxes(0, 1)
        kinds, held = self.kinds.only(chosen), np.bincount(members, minlength=len(chosen)) > 0
        summed = block_diag(boxes, format="csr")
        own_layout = _Layout(replace(plain, layout=layout), summed, kinds._replace(counts=kinds.counts * held))
        return Cells(members, entries.classes[chosen], lows, highs, own_layout, np.concatenate(reported))

    def _uncovered(self, own: Array, edges: Sequence[Array]) -> Array:
        """For each cell, the share of the limits that miss it: of all, or of one class's `own` if that is less."""
        shares = [np.ones(len(e) - 1) for e in edges]
        for (j, e), sign, among in itertools.product(enumerate(edges), _SIGNS, (own, self.kinds.marks.any(axis=0))):
            weights = self.entries.weights[among] * (self.kinds.marks[j, among] == sign)
            if weights.any():
                starts, stops = _spans(e, self.values[j, among], self.kinds.marks[j, among])
                covered = np.cumsum(np.bincount(starts, weights, len(e)) - np.bincount(stops, weights, len(e)))[:-1]
                shares[j] = np.clip(1 - covered / weights.sum(), 0, shares[j])
        return reduce(np.multiply.outer, shares).ravel()

    def matrix(self, cells: Cells, values: Sequence[Array]) -> Array:
        plain, boxes, kinds = cells.layout
        chances = boxes @ super().matrix(plain, values)
        if kinds.counts.any() or kinds.exact.any():
            fine = [midpoints(subdivide(edges, 4))[None] for edges in values]
            factors = [self._factors(j, kinds, x).reshape(len(chances), -1, 4).mean(axis=2) for j, x in enumerate(fine)]
            chances *= reduce(_outer, factors).reshape(chances.shape)
        return chances

    @cached_property
    def _chance_of_bar(self) -> list[tuple[Array, Array]]:
        """For each column: true values, and the chance at each that a row has a reading and not a bare limit.

        The law of those limits is fitted along with a rough law of X, by EM.
        """
        d = self.dimension
        knots = [pilot.knots((-np.inf, np.inf), d, 1) for pilot in self.pilots]
        cells, edges = self.cells(knots), [subdivide(each, 4 // d**2) for each in knots]
        (plain, boxes, kinds), shape = cells.layout, [len(each) - 1 for each in edges]
        matrix = boxes @ super().matrix(plain, edges) + 1e-13
        weights, masses = np.bincount(cells.members, self.entries.weights, len(matrix)), np.ones(np.prod(shape))
        beyond = [
            np.diff(np.clip(e, low[:, None], high[:, None])) / np.diff(e) * exact[:, None]
            for e, low, high, exact in zip(edges, cells.lows, cells.highs, kinds.exact)
        ]
        patterns, chances = np.unique(kinds.pattern), [np.ones(size) for size in shape]
        parts = [(matrix[kinds.pattern == each], weights[kinds.pattern == each]) for each in patterns]
        for _ in range(60):
            factors = [
                reduce(np.multiply.outer, [c ** (1 - (p >> j & 1)) for j, c in enumerate(chances)]).ravel()
                for p in patterns
            ]
            masses = masses * sum(f * ((w / (m @ (f * masses))) @ m) for f, (m, w) in zip(factors, parts))
            margins = [np.moveaxis(masses.reshape(shape), j, 0).reshape(shape[j], -1).sum(axis=1) for j in range(d)]
            chances = [np.maximum(1 - weights / (b @ m + 1e-12) @ b, 1e-3) for b, m in zip(beyond, margins)]
        return list(zip(map(midpoints, edges), chances))

    @cached_property
    def _single_tables(self) -> list[ErrorTable]:
        assert self.single is not None
        return [tabulate(marginal(self.single, j), [10.0], self.factor) for j in range(self.dimension)]

    def _factors(self, j: int, kinds: Kinds, x: Array) -> Array:
        """For each row and true value in one column: the chance of the row's further limits, or of its having a bar."""
        if self.single is not None:
            below, above = self._single_tables[j].cdf(kinds.limits[j, :, :, None] - x).clip(0, 1)
            return below ** kinds.counts[j, 0, :, None] * (1 - above) ** kinds.counts[j, 1, :, None]
        chances = np.interp(x, *self._chance_of_bar[j]) if self.kinds.exact[j].any() else np.ones_like(x)
        return np.where(kinds.exact[j, :, None], 1, chances)

    def likelihoods(self, label: int, block: Block) -> tuple[RowLikelihood, Array]:
        from scipy.special import ndtr

        d, law, scales = self.dimension, self.typical[label], self.frame.columns
        kinds = Kinds.unpacked(block.sides["kind"], d)
        z = np.array([(y - scale.centre) / scale.scale for y, scale in zip(block.values, scales)])
        z = np.array([self._limits(j, np.nan_to_num(z[j]), kinds.marks[j]) for j in range(d)])
        limits = np.array([(each - scale.centre) / scale.scale for each, scale in zip(kinds.limits, scales)])
        kinds, sizes = kinds._replace(limits=limits), np.ones_like(z)
        if self.has_bars:
            sizes = np.sqrt(block.sides["noise"][:d]) / np.maximum(self.frame.scale * law.sd, 1e-300)[:, None]
        margins, parts = [self.tables[label].margin(j) for j in range(d)], list[tuple[RowLikelihood, Array, Array]]()
        which, patterns = np.empty(len(block), dtype=np.intp), 2 ** np.arange(d) @ (kinds.marks != 0)
        for pattern in np.unique(patterns):  # To the plain model, a column that is a limit was not read.
            rows = np.flatnonzero(patterns == pattern)
            part, hidden = block.without(patterns != pattern), kinds.marks[:, rows[0]] != 0
            values = [np.full(len(rows), np.nan) if hide else y for y, hide in zip(part.values, hidden)]
            plain, plain_which = super().likelihoods(label, replace(part, values=values))
            own = [z[hidden][:, rows], np.log(sizes[hidden][:, rows] + 1e-9)]
            keys = hashed([plain_which, *np.rint(1000 * np.vstack(own)), *kinds.only(rows).codes])
            _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
            which[rows] = sum(len(each[1]) for each in parts) + inverse
            parts.append((plain, rows[first], plain_which[first]))
        chosen, inner = (np.concatenate(each) for each in list(zip(*parts))[1:])
        home = np.repeat(np.arange(len(parts)), [len(each[1]) for each in parts])
        kinds, z, sizes = kinds.only(chosen), z[:, chosen], sizes[:, chosen, None] + 1e-9
        nodes = []
        for j, margin in enumerate(margins):
            plain_nodes = np.vstack([plain.nodes[j][own] for plain, _, own in parts])
            errors = margin.quantiles(ndtr(np.linspace(-5, 5, plain_nodes.shape[1])))
            nodes.append(np.where(kinds.marks[j, :, None], z[j, :, None] - sizes[j] * errors, plain_nodes))

        def at(run: slice | Array, edges: Sequence[Array]) -> Array:
            rows, factors = np.arange(len(chosen))[run], []
            for j, x in enumerate(map(midpoints, edges)):
                below, marks = margins[j].cdf((z[j, rows, None] - x) / sizes[j, rows]), kinds.marks[j, rows, None]
                factors.append(np.where(marks < 0, below, 1 - marks * below) * self._factors(j, kinds.only(rows), x))
            result = reduce(_outer, factors)
            for k in np.unique(home[rows]):
                own = home[rows] == k
                result[own] *= parts[k][0].at(inner[rows[own]], [each[own] for each in edges])
            return result

        return RowLikelihood(nodes, at), which

    def compared(self, cells: Cells, edges: Array, masses: Array) -> tuple[Array, Array, Array]:
        """Of single readings. Each limit's rows are spread beyond it as the fit has them."""
        entries = self.entries
        own = self.values[0], self.kinds.marks[0], entries.weights
        values, marks, weights = own if self.first is None else self.first
        order = np.lexsort((values, marks != 0))[: max(np.count_nonzero(marks == 0), 1)]
        points = np.unique(quantiles(values[order], weights[order], np.linspace(0, 1, _POINTS)))
        commonest = np.argsort(-weights * (marks != 0))[: min(_COMMONEST[1], np.count_nonzero(marks))]
        points = np.unique(np.r_[midpoints(points), (values + 1e-9 * marks)[commonest]])
        cuts, count = np.r_[-FAR, points, FAR], len(points) + 1
        spans, labels = _spans(cuts, values, marks.round()), np.zeros(len(values), dtype=np.intp)
        if self.single is not None:
            expected = (self._single_tables[0].matrix([cuts], [edges]) @ masses.sum(axis=0))[None]
        else:  # A limit may depend on the error bar, so the classes go one by one.
            labels, layout = entries.classes, [(label, [cuts], np.arange(count)) for label in range(len(masses))]
            plain = replace(cells, members=labels * count + np.searchsorted(points, values), layout=layout)
            chances = super().matrix(plain, [edges]).reshape(len(masses), count, -1)
            if self.kinds.exact.any():
                barred = masses * np.interp(midpoints(edges), *self._chance_of_bar[0])
                masses = barred * (masses.sum(axis=1) / barred.sum(axis=1))[:, None]
            expected = np.einsum("crx,cx->cr", chances, masses)
        seen = np.zeros_like(expected)
        for label in np.unique(labels):
            mine = labels == label
            seen[label] = completed(spans[0, mine], spans[1, mine], weights[mine] / weights.sum(), expected[label])
            if self.labels[label] >= 1000:  # Bare limits have no readings to compare.
                expected[label] = seen[label]
        return np.pad(points, 1, "edge"), seen.sum(axis=0).cumsum()[:-1], expected.sum(axis=0).cumsum()[:-1]

    @cached_property
    def visible(self) -> Array:
        result = super().visible.copy()
        for j, (values, marks) in enumerate(zip(self.values, self.kinds.marks)):
            for k, sign in enumerate(_SIGNS):
                if (marks == sign).any():
                    outermost = sign * np.max(sign * values[marks == sign])
                    # Readings beyond it, from rows with a limit further out that they did not reach, show the shape.
                    further = (marks == 0) & (sign * (values - outermost) > 0)
                    if self.entries.weights @ further < self.entries.weights @ (marks == sign) / 20:
                        result[j, k] = outermost
        return result

    def widened(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Each draw's values beyond the outermost limit move towards it or away from it, within the knots."""
        for j, k in zip(*np.nonzero(np.isfinite(self.visible))):
            sign, end = _SIGNS[k], draws.knots[j][-k]
            start = self.visible[j, k] + sign * self.pilots[j].noise
            if sign * (end - start) > 0:
                along, odds = np.linspace(0, 1, 200)[::sign], rng.lognormal(0, _STRETCH, (len(draws), 1))
                moves = along - odds * along / (1 + (odds - 1) * along)
                draws = draws.shifted(int(j), start + (end - start) * along, (end - start) * moves)
        return draws

    @property
    def concerns(self) -> tuple[str, ...]:
        weights = self.entries.weights
        for values, marks, exact, pilot, column in zip(self.values, *self.kinds[:2], self.pilots, self.columns):
            for sign in np.unique(marks[exact > 0]):
                beyond = sign * values[marks == 0] - np.max(sign * values[(marks == sign) & (exact > 0)])
                near = weights[marks == 0] @ (beyond > -column.shares @ column.sds)
                if beyond.max(initial=-1) < 0 and near > 0.02 + 20 / pilot.n:
                    text = (
                        "A limit with no error bar was taken to bound the true value. But no reading strays beyond it, "
                        "so it seems to bound the readings: give those rows the error bar of a reading at the limit."
                    )
                    return (*super().concerns, text)
        return super().concerns

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(super().notes)
        for j, (scale, marks) in enumerate(zip(self.frame.columns, self.kinds.marks)):
            column = ("", "In the first column, ", "In the second column, ")[(j + 1) * (self.dimension > 1)]
            for sign, where, end in zip(_SIGNS, ("below", "above"), self.visible[j]):
                if share := self.entries.weights @ (marks == sign):
                    notes.append(f"{column}{share:.1%} of the rows are known only to be {where} a limit.")
                if np.isfinite(end):
                    own = self.entries.values[j, marks == sign]
                    limit = float(scale.reading(np.array(sign * np.max(sign * own))))
                    notes[-1] += f" The shape {where} {limit:.3g} is unknown: there, read the intervals, not the fit."
                    if sign < 0 < limit and scale.transform is None:
                        notes[-1] += " If values cannot be negative, support=(0, None) narrows them."
        return tuple(notes)


def _outer(first: Array, second: Array) -> Array:
    return first[:, :, None] * second[:, None]


def _spans(edges: Array, values: Array, marks: Array) -> Array:
    """For each reading, the first cell that it may lie in and the one after the last."""
    inner, size = edges[1:-1], len(edges) - 1
    place, nearest = np.searchsorted(inner, values), 1 + np.searchsorted(midpoints(inner), values)
    starts = np.select([marks < 0, marks > 0], [0, nearest], place)
    return np.array([starts, np.select([marks < 0, marks > 0], [nearest, size], place + 1)])


def _described(prepared: Prepared) -> Prepared:
    """With the side "kind", which is `Kinds` packed into rows; and of replicates, only those that make the value."""
    plan, replication = prepared.plan, prepared.replication
    step = (
        partial(_of_one_reading, plan.scheme)
        if replication is None
        else partial(_of_replicates, plan.scheme, replication.quantities)
    )
    return replace(prepared, kept=prepared.rows.map(step))


def _of_one_reading(scheme: Any, block: Block) -> Block:
    exact = [block.sides.get(f"exact {scheme.quantity + j}", np.zeros(len(block))) for j in range(len(block.values))]
    return block.with_sides(kind=np.vstack([scheme.marks(1, block), exact]))


def _of_replicates(scheme: Any, quantities: Sequence[Quantity], block: Block) -> Block:
    d, occasions, rows = len(quantities), len(quantities[0].labels), np.arange(len(block))
    cube, all_marks = (np.reshape(x, (d, occasions, -1)) for x in (block.values, scheme.marks(occasions, block)))
    own_marks, counts, limits = np.zeros((d, len(block))), *np.zeros((2, d, 2, len(block)))
    for j, (quantity, y, marks) in enumerate(zip(quantities, cube, all_marks)):
        y[:] = unrounded(y, marks, quantity.overhang)
        z = (y if quantity.transform is None else quantity.transform.forward(y)) - quantity.shifts[:, None]
        kept = (marks == 0) & ~np.isnan(y)
        for k, sign in enumerate(_SIGNS):
            tightness = np.where(marks == sign, sign * z, -np.inf)
            tightest, lone = tightness.argmax(axis=0), ~kept.any(axis=0) & (marks == sign).any(axis=0)
            kept[tightest[lone], rows[lone]], own_marks[j, lone] = True, sign
            # Limits far looser than the tightest say next to nothing more.
            further = (marks == sign) & ~kept & (tightness >= tightness.max(axis=0) - quantity.sd)
            counts[j, k] = further.sum(axis=0)
            limits[j, k] = np.where(further, z, 0).sum(axis=0) / np.maximum(counts[j, k], 1)
        earliest = (~np.isnan(z)).argmax(axis=0), rows
        first = np.array([z[earliest], marks[earliest]])
        y[~kept] = np.nan
    kind = np.vstack([own_marks, 0 * own_marks, *counts, *limits])
    return replace(block, values=list(cube.reshape(d * occasions, -1))).with_sides(kind=kind, first=first)


def _keys(steps: Array, block: Block) -> Array:
    """The same for rows of one kind, whose further limits agree to within `steps`."""
    side, d = block.sides["kind"], len(steps)
    keys = (3 ** np.arange(2 * d) @ side[: 2 * d]).astype(np.int64)
    if len(side) == 2 * d:
        return keys
    return hashed([keys, *side[2 * d : 4 * d], *np.rint(side[4 * d :] / steps.repeat(2)[:, None])])


def _tally(steps: Array, block: Block) -> Tally:
    return Tally.of(_keys(steps, block), [np.ones(len(block)), *block.sides["kind"]])


def _by_kind(steps: Array, keys: Array, block: Block) -> Block:
    return block.with_sides(
        clusters=block.sides.get("clusters", 0) * len(keys) + np.searchsorted(keys, _keys(steps, block))
    )


def _first(centre: float, unit: float, block: Block) -> Tally:
    (values, marks), masses = block.sides["first"], block.masses
    z = (values - centre) / unit
    return Tally.of((3 * np.rint(200 * np.arcsinh(z)) + marks).astype(np.int64), [masses, masses * z, masses * marks])
