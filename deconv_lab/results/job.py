"""A request for a fit: its rows, prepared once, and its options. A refit reuses all that it can."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from deconv_lab import options as known
from deconv_lab._types import Array
from deconv_lab.data import partitions
from deconv_lab.data.cleaning import only_group
from deconv_lab.data.covariates import Covariate
from deconv_lab.data.progress import elapsed, progress
from deconv_lab.data.rows import Rows
from deconv_lab.measurement import episodic
from deconv_lab.measurement.laws.algebra import Linear, side_by_side
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.plan import Plan
from deconv_lab.measurement.prepared import NO_ROWS, Prepared
from deconv_lab.measurement.source import PER_ROW, Kind, Opened, Source
from deconv_lab.measurement.standardisation import BoxCox
from deconv_lab.methods.likelihood.estimate import LikelihoodEstimate
from deconv_lab.options import Options, PerRow
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.conditional import Adjusted
from deconv_lab.results.mixture import MixtureComponent
from deconv_lab.results.sample import Sample

_RESOLVED = 0.95  # The correlation at which the scatter about a line is some two cells of a grid.


@dataclass(frozen=True, eq=False)
class Job:
    source: Source | None  # None once pickled, if the rows were too many to keep.
    names: tuple[str, ...]
    units: tuple[Any, ...]  # Those that came with the data.
    kinds: tuple[Kind, ...]
    noise: str  # As it would be typed.
    given: Mapping[str, Any]  # What the user set.
    options: Options
    samples: tuple[Sample, ...]
    groups: Mapping[Any, "Job"] = field(default_factory=dict)
    refused: Mapping[Any, str] = field(default_factory=dict)  # Why a group's rows could not be prepared.
    group: int | None = None  # The code of the one group that this job is for.
    label: Any = None  # That group's label.
    previous: tuple[ComponentFit, ...] = ()
    models: dict[tuple[int, bool, bool], Adjusted] = field(default_factory=dict)  # The latest from `adjusted`.

    @classmethod
    def start(cls, data: Any, noise: Any, given: Mapping[str, Any]) -> "Job":
        return cls._read(Source.read(data, known.choose("noise", noise), given), given, None)

    @classmethod
    @elapsed("Reading the rows")
    def _read(cls, source: Source, given: Mapping[str, Any], group: int | None) -> "Job":
        given = _kept(
            {**given, "threshold": PerRow()} if "threshold" in source.given else given, source.names, source.units
        )
        options = Options.read(given, source.names, source.units, source.kinds)
        opened, reference = source.opened(), given.get("reference")
        known.require_noise_scale(given, options.transforms, source.noisy)
        plan = Plan(
            source.names,
            source.table.names,
            opened.stated,
            options.transforms,
            options.original,
            reference,
            opened.strata,
            options.choose,
            opened.scheme,
            opened.adjust,
            source.episodic,
        )
        samples, labels = _samples(opened, plan, options.independent), source.given.get("groups", (None, ()))[1]
        options.require_groups(labels)
        whole = cls(
            source,
            source.names,
            source.units,
            source.kinds,
            repr(source.scheme or source.noise),
            given,
            options,
            samples,
        )

        def job(code: int) -> "Job":
            own = _samples(opened, plan, options.independent, code, samples)
            return replace(whole, samples=own, group=code, label=labels[code], models={})

        if group is not None:
            return job(group)
        groups, refused = {}, {}
        for code, label in enumerate(progress(labels, "Reading the groups", "group")):
            try:
                groups[label] = job(code)
            except ValueError as error:
                refused[label] = str(error)
        return replace(whole, groups=groups, refused=refused)

    def changed(self, changes: Mapping[str, Any]) -> "Job":
        changes = {name: value for name, value in changes.items() if not isinstance(value, PerRow)}
        given = known.carried(self.given, changes)
        if changes.get("bandwidth") is not None and "transform" not in changes and any(self.chosen):
            scales = [transform or False for transform in self.transforms]  # The bandwidth is on the scale in use.
            given["transform"] = scales[0] if len(scales) == 1 else scales
        fresh = {
            name
            for name, value in changes.items()
            if not (value is self.given.get(name) or (isinstance(value, str) and value == self.given.get(name)))
        }
        by_row = "threshold" in changes and (
            self.by_row or bool(self.source and self.source.is_per_row(changes["threshold"]))
        )
        if by_row or fresh & set(known.READING) - {"transform"} or not self._has_scales(given):
            if self.source is None:
                raise ValueError(NO_ROWS)
            if "noise" in changes:
                known.choose("noise", changes["noise"])
            if self.group is not None and "groups" in changes:
                raise ValueError("This is one group's fit: change groups on the fit of all rows.")
            return self._read(self.source.changed(changes), given, self.group)
        given = _kept(given, self.names, self.units)
        options = Options.read(given, self.names, self.units, self.kinds)
        if self.group is None:
            options.require_groups([*self.groups, *self.refused])
        groups = {label: job.changed(changes) for label, job in self.groups.items()}
        previous = () if fresh & {"support", "noise_factor"} else vars(self).get("pieces", self.previous)
        return replace(self, given=given, options=options, groups=groups, previous=previous, models={**self.models})

    def _has_scales(self, given: Mapping[str, Any]) -> bool:
        """Whether the rows are on the scales that these options ask for."""
        options = Options.read(_kept(given, self.names, self.units), self.names, self.units, self.kinds)
        chosen = [each for sample in self.samples for each in sample.prepared.plan.choose]
        return options.original == self.options.original and all(
            was if choose else wanted == transform
            for wanted, choose, transform, was in zip(options.transforms, options.choose, self.transforms, chosen)
        )

    @property
    def transforms(self) -> tuple[BoxCox | None, ...]:
        """Those in use, whether given or chosen."""
        return tuple(each for sample in self.samples for each in sample.prepared.plan.transforms)

    @property
    def chosen(self) -> tuple[bool, ...]:
        """Whether the data chose a transform for each column."""
        return tuple(choose and bool(transform) for choose, transform in zip(self.options.choose, self.transforms))

    @property
    def replicates(self) -> bool:
        """Whether every quantity has them."""
        return all(kind.replicates for kind in self.kinds)

    @property
    def by_row(self) -> bool:
        """Whether each row has its own threshold."""
        return isinstance(self.given.get("threshold"), PerRow)

    def per_row(self, option: str) -> Any:
        if self.source is None:
            raise ValueError(NO_ROWS)
        return self.source.given[option]

    @property
    def covariates(self) -> Sequence[Covariate]:
        """In one group's job, only those that vary in it."""
        given = self.per_row("covariates") if "covariates" in self.given else []
        if self.group is None or not given:
            return given
        rows = self.group_codes == self.group
        return [each for each in given if each.within(rows).varies]

    @property
    def group_codes(self) -> Array:
        """For each row of the user's table."""
        return partitions.computed([self.per_row("groups")[0]])[0]

    def adjusted(self, j: int, *, plain: bool = False) -> Adjusted:
        """One column's model given the covariates, and unless `plain` also any groups and thresholds."""
        fit = self.pieces[0].alone(j) if len(self.pieces) == 1 else self.pieces[j].alone(0)
        grouped, by_row = bool(self.groups) and not plain, self.by_row and not plain
        if (key := (j, grouped, by_row)) not in self.models or self.models[key].fit is not fit:
            others = []
            if grouped:
                others.append(Covariate("groups", self.group_codes, tuple(self.per_row("groups")[1])))
            if by_row:
                others.append(Covariate("threshold", self.per_row("threshold")[j]).categorical_if_few())
            self.models[key] = Adjusted.of(fit, self.covariates, others)
        return self.models[key]

    def law(self, columns: Sequence[int]) -> Any:
        """The noise of some columns, times the factor."""
        whole = len(columns) == len(self.names) and self.options.noise_factor == 1
        learned = [kind.replicates for kind in self.kinds]
        if self.source and whole and (self.source.scheme or not any(learned)):
            return self.source.scheme or self.source.noise
        if any(learned) and not all(learned):
            alone = [column.prepared for sample in self.samples for column in sample.columns]
            given = self.source.noise if self.source and self.options.noise_factor == 1 else {}
            each = {
                self.names[j]: given[self.names[j]] if given and not learned[j] else self._scaled([alone[j]], [0])
                for j in columns
            }
            return each if len(each) > 1 else each[self.names[columns[0]]]
        return self._scaled([sample.prepared for sample in self.samples], columns)

    def _scaled(self, parts: Sequence[Prepared], columns: Sequence[int]) -> Noise:
        laws: list[Noise] = []
        for prepared in parts:
            if prepared.replication is not None:
                laws.append(prepared.replication.single)
            elif prepared.plan.scheme is not None and len(self.samples) == 1:
                return prepared.plan.scheme.noise
            elif prepared.plan.stated is None or prepared.plan.stated.per_row:
                raise ValueError("Each row has a noise of its own: see the noise that was given to deconvolve.")
            else:
                laws.append(prepared.plan.stated.law)
        law, identity = side_by_side(laws), np.eye(sum(len(prepared.plan.names) for prepared in parts))
        matrix = self.options.noise_factor * identity[list(columns)]
        return law if np.array_equal(matrix, identity) else Linear((law,), matrix, np.zeros(len(matrix)))

    def new_rows(self, data: Any, noise: Any) -> Source:
        """Other readings of the same quantities."""
        if self.source is None:
            raise ValueError(NO_ROWS)
        if noise is None and "<array>" in self.noise:
            raise ValueError(f"The fit's noise, {self.noise}, is for its own rows: pass noise= for the new ones.")
        source = self.source.like(data, known.choose("noise", noise))
        if any(t and old.replicates > new.replicates for t, old, new in zip(self.transforms, self.kinds, source.kinds)):
            raise ValueError(
                "This fit's noise was learned on a transformed scale, so a stated one has no clear meaning: leave "
                "noise out, or refit with transform=False."
            )
        return source

    def prepared(self, new: Source) -> list[Prepared]:
        """New rows, prepared as each sample's own were."""
        opened = new.opened()
        stated, scheme = opened.stated, opened.scheme
        if len(self.samples) == 1:
            return [self.samples[0].prepared.like(opened.rows, stated, scheme)]
        return [
            sample.prepared.like(opened.quantity(j), stated and stated.only(j), scheme and scheme.only(j))
            for j, sample in enumerate(self.samples)
        ]

    @property
    def _needs_mixture(self) -> bool:
        """A grid holds two columns at most. It has no model of bars that were worked out from the readings of both,
        and its cells are wider than the scatter of values that lie close to a line. Only it can keep to a support.
        """
        sample, most = self.samples[0], LikelihoodEstimate.max_dimension
        if len(sample.names) != most or sample.prepared.plan.scheme or not all(kind.normal for kind in self.kinds):
            return len(sample.names) > most
        bounded = np.isfinite(self.options.support).any()
        return sample.prepared.plan.from_readings or (not bounded and abs(sample.correlation) > _RESOLVED)

    @cached_property
    @elapsed("Fitting")
    def pieces(self) -> tuple[ComponentFit, ...]:
        options = self.options
        if options.method == "likelihood" and self._needs_mixture:
            return (MixtureComponent.of(self.samples[0], options.support, options.noise_factor, options.settings),)
        alone, previous, pieces = len(self.samples) == 1, self.previous or (None,) * len(self.samples), []
        for j, (sample, earlier) in enumerate(zip(progress(self.samples, "Fitting", "column"), previous)):
            with _naming(None if alone else self.names[j]):
                pieces.append(
                    ComponentFit.fit(sample, self.options, slice(None) if alone else slice(j, j + 1), earlier)
                )
        return tuple(pieces)

    @cached_property
    def unfitted(self) -> dict[Any, str]:
        """Why each group that has no fit was refused, by its label. Finding out fits the others."""
        reasons = dict(self.refused)
        for label, job in progress(self.groups.items(), "Fitting", "group"):
            try:
                _ = job.pieces
            except ValueError as error:
                reasons[label] = str(error)
        return reasons

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": self.source if self.source and self.source.small else None, "previous": ()}


def _samples(
    opened: Opened, plan: Plan, independent: bool, group: int | None = None, whole: tuple[Sample, ...] = ()
) -> tuple[Sample, ...]:
    """Of all rows, or of one group given those of the `whole`."""

    def sample(j: int, rows: Rows, plan: Plan) -> Sample:
        if group is None:
            plan = plan if plan.scheme else episodic.considered(rows, plan)
            return Sample(Prepared.of(rows, plan.with_bars_seen(rows)), (0, j))
        prepared = whole[j].prepared
        return Sample(Prepared.of(rows.map(partial(only_group, group)), prepared.plan, prepared), (1 + group, j))

    if not independent or len(plan.names) == 1:
        return (sample(0, opened.rows, plan),)
    samples = []
    for j, name in enumerate(progress(plan.names, "Reading the columns", "column")):
        with _naming(name):
            samples.append(sample(j, opened.quantity(j), plan.only(j)))
    return tuple(samples)


@contextmanager
def _naming(column: str | None) -> Iterator[None]:
    """Let a refusal say which column it is about."""
    try:
        yield
    except ValueError as error:
        if column is None or repr(column) in str(error):
            raise
        raise ValueError(f"In column {column!r}: {error}") from None


def _kept(given: Mapping[str, Any], names: tuple[str, ...], units: tuple[Any, ...]) -> dict[str, Any]:
    """The options as a fit keeps them: plain values out of reach of later changes, and no rows."""
    return {
        name: PerRow() if name in PER_ROW else deepcopy(known.plain(name, value, names, units))
        for name, value in given.items()
        if name != "noise"
    }
