"""A request for a fit: its rows, reduced once, and its options. A refit reuses all that it can."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from deconv_lab import options as known
from deconv_lab.data.cleaning import only_group
from deconv_lab.data.rows import Rows
from deconv_lab.measurement.source import PER_ROW, Opened, Source
from deconv_lab.methods.binned.reduction import Plan, Reduction, reduce
from deconv_lab.options import Options
from deconv_lab.results.component import NO_ROWS, ComponentFit


@dataclass(frozen=True)
class PerRow:
    """Stands, among a fit's options, for one that has a value in each row."""

    def __repr__(self) -> str:
        return "<one for each row>"


@dataclass(frozen=True, eq=False)
class Job:
    source: Source | None  # None once pickled, if the rows were too many to keep.
    names: tuple[str, ...]
    units: tuple[Any, ...]  # Those that came with the data.
    noise: str  # As it would be typed.
    given: Mapping[str, Any]  # What the user set.
    options: Options
    reductions: tuple[Reduction, ...]
    groups: Mapping[Any, "Job"] = field(default_factory=dict)
    refused: Mapping[Any, str] = field(default_factory=dict)  # Why a group's rows could not be reduced.
    group: int | None = None  # The code of the one group that this job is for.
    previous: tuple[ComponentFit, ...] = ()

    @classmethod
    def start(cls, data: Any, noise: Any, given: Mapping[str, Any]) -> "Job":
        return cls._read(Source.read(data, known.choose("noise", noise), given), given, None)

    @classmethod
    def _read(cls, source: Source, given: Mapping[str, Any], group: int | None) -> "Job":
        given = _kept(given, source.names, source.units)
        options = Options.read(given, source.names, source.units, replicates=source.replicates)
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
        )

        def job(code: int | None) -> "Job":
            reductions = _reduced(opened, plan, options.independent, code)
            return cls(source, source.names, source.units, repr(source.noise), given, options, reductions, group=code)

        whole, groups, refused = job(group), {}, {}
        for code, label in enumerate(source.given["groups"][1] if "groups" in given and group is None else ()):
            try:
                groups[label] = job(code)
            except ValueError as error:
                refused[label] = str(error)
        return replace(whole, groups=groups, refused=refused)

    def changed(self, changes: Mapping[str, Any]) -> "Job":
        changes = {name: value for name, value in changes.items() if not isinstance(value, PerRow)}
        given = known.carried(self.given, changes)
        fresh = {
            name
            for name, value in changes.items()
            if not (value is self.given.get(name) or (isinstance(value, str) and value == self.given.get(name)))
        }
        if fresh & set(known.READING):
            if self.source is None:
                raise ValueError(NO_ROWS)
            if "noise" in changes:
                known.choose("noise", changes["noise"])
            if self.group is not None and "groups" in changes:
                raise ValueError("This is one group's fit: change groups on the fit of all rows.")
            return self._read(self.source.changed(changes), given, self.group)
        given = _kept(given, self.names, self.units)
        options = Options.read(given, self.names, self.units, replicates=self.replicates)
        groups = {label: job.changed(changes) for label, job in self.groups.items()}
        previous = () if fresh & {"support", "noise_factor"} else vars(self).get("pieces", self.previous)
        return replace(self, given=given, options=options, groups=groups, previous=previous)

    @property
    def replicates(self) -> bool:
        return self.reductions[0].lesson is not None

    @cached_property
    def pieces(self) -> tuple[ComponentFit, ...]:
        alone, previous = len(self.reductions) == 1, self.previous or (None,) * len(self.reductions)
        return tuple(
            ComponentFit.fit(reduction, self.options, slice(None) if alone else slice(j, j + 1), earlier)
            for j, (reduction, earlier) in enumerate(zip(self.reductions, previous))
        )

    @cached_property
    def unfitted(self) -> dict[Any, str]:
        """Why each group that has no fit was refused, by its label. Finding out fits the others."""
        reasons = dict(self.refused)
        for label, job in self.groups.items():
            try:
                _ = job.pieces
            except ValueError as error:
                reasons[label] = str(error)
        return reasons

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": self.source if self.source and self.source.small else None, "previous": ()}


def _reduced(opened: Opened, plan: Plan, independent: bool, group: int | None) -> tuple[Reduction, ...]:
    def chosen(rows: Rows) -> Rows:
        return rows if group is None else rows.map(partial(only_group, group))

    if not independent or len(plan.names) == 1:
        return (reduce(chosen(opened.rows), plan),)
    reductions = []
    for j, name in enumerate(plan.names):
        try:
            reductions.append(reduce(chosen(opened.quantity(j)), plan.only(j)))
        except ValueError as error:
            raise ValueError(str(error) if repr(name) in str(error) else f"In column {name!r}: {error}") from None
    return tuple(reductions)


def _kept(given: Mapping[str, Any], names: tuple[str, ...], units: tuple[Any, ...]) -> dict[str, Any]:
    """The options as a fit keeps them: plain values out of reach of later changes, and no rows."""
    return {
        name: PerRow() if name in PER_ROW else deepcopy(known.plain(name, value, names, units))
        for name, value in given.items()
        if name != "noise"
    }
