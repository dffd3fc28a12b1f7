"""The data and all that is given row by row, checked and matched up."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import covariates, matching, partitions, tables
from deconv_lab.data.cleaning import Cleaner
from deconv_lab.data.replicate_weights import ReplicateWeights
from deconv_lab.data.rows import HELD_CELLS, Rows
from deconv_lab.data.units import converted
from deconv_lab.limits import MOST_GROUPS
from deconv_lab.measurement import occasions as repeats
from deconv_lab.measurement import stated as errors
from deconv_lab.measurement.by_name import ByName
from deconv_lab.measurement.laws.bars import Bars
from deconv_lab.measurement.laws.formulas import NoNoise
from deconv_lab.measurement.normal_errors import is_normal
from deconv_lab.measurement.occasions import Replicates, Subjects
from deconv_lab.measurement.scheme import Scheme

PER_ROW = ("weights", "counts", "clusters", "strata", "replicate_weights", "groups", "covariates")
_MOST_CLUSTERS = 2000  # More are merged at random within their strata, which leaves the variance unbiased.


class Kind(NamedTuple):
    """What the options need to know of one quantity's noise."""

    replicates: bool
    normal: bool  # Whether it has a closed form in many columns.


@dataclass(frozen=True, eq=False)
class Source:
    table: tables.Table
    names: tuple[str, ...]  # Of the quantities.
    occasions: int  # The columns that each has: 1 without replicates.
    noise: Any  # As the user gave it, with `Replicates()` for "replicates"; of a scheme, its added error.
    given: Mapping[str, Any]  # By option, a column of numbers, or codes and their labels.
    picked: Mapping[str, Any]  # The columns of the data that an option or the noise named, which are not fitted.
    subjects: Subjects | None = None  # Where the data came as a long table.
    scheme: Scheme | None = None
    marks: Any = None  # What the scheme found in the data's cells, beside their numbers.

    @classmethod
    def read(cls, data: Any, noise: Any, options: Mapping[str, Any], only: Sequence[str] = ()) -> "Source":
        """If the data have any column that `only` names, their others are ignored."""
        (scheme, noise), picked, subjects, marks = _unwrapped(noise), {}, None, None
        if frame := tables.split(data):
            wanted = [options.get(key) for key in PER_ROW] + list(scheme.given.values() if scheme else ())
            wanted += [getattr(options.get("replicate_weights"), "table", None), options.get("threshold")]
            for law in _laws(noise):
                wanted += law.given.values() if isinstance(law, Bars) else ()
                wanted += [law.subject, *(law.adjust or {}).values()] if isinstance(law, Replicates) else ()
            picked = {name: frame.by_name[name] for each in wanted for name in matching.named(each, frame.by_name)}
            kept = [name for name in only if name in frame.by_name] or frame.by_name
            data = tables.Columns({name: frame.by_name[name] for name in kept if name not in picked})
        if scheme is not None:
            data, marks = scheme.parsed(data)
        if isinstance(noise, ByName):
            table, names, occasions = noise.read(data)
        elif not isinstance(noise, Replicates):
            table = tables.read(data, wide=bool(options.get("independent") or only))
            names, occasions = table.names, 1
            for name, column in zip(names, table.columns):
                if (
                    len(names) > 1
                    and not only
                    and isinstance(column, np.ndarray)
                    and np.isnan(column[:1]).any()
                    and np.isnan(column).all()
                ):
                    raise ValueError(f"Column {name!r} has no values at all. Leave it out.")
        elif noise.subject is None:
            table, names, occasions = repeats.read(data)
        else:
            subjects = Subjects.read(tables.read(data), matching.looked_up(noise.subject, picked, "subject"))
            table, names, occasions = subjects.wide()
        source = cls(table, names, occasions, noise, {}, picked, subjects, scheme, marks)
        if source.small:
            source = replace(source, table=table.owned(), picked={k: copy.copy(v) for k, v in picked.items()})
        return source.changed(options)

    def like(self, data: Any, noise: Any) -> "Source":
        """New readings of the same quantities, in the same order and units. `noise` is by default this source's."""
        noise = (self.scheme or self.noise) if noise is None else noise
        added = _unwrapped(noise)[1]
        repeated = _replicates(added) is not None
        frame, names = tables.split(data), [each.name for each in self.given.get("covariates", ())]
        beside = {}
        if frame and names and all(name in frame.by_name for name in names):
            beside["covariates"] = tables.Columns({name: frame.by_name[name] for name in names})
            data = tables.Columns({name: column for name, column in frame.by_name.items() if name not in names})
        if isinstance(data, Mapping) and set(data) == set(self.names):
            data = {name: data[name] for name in self.names}
        if isinstance(added, Replicates) and added.subject is None and len(self.names) == 1:
            data = repeats.padded(data, self.table.names)
        other = Source.read(data, noise, beside, self.table.names if repeated and not self.subjects else self.names)
        if len(other.names) != len(self.names) or (repeated and other.occasions > self.occasions):
            raise ValueError(f"The new readings need the fit's columns, {list(self.table.names)}.")
        places, count = matching.order(other.names, self.names, "data") or range(len(self.names)), other.occasions
        table, spare = other.table, [other.constant(np.nan)] * (self.occasions - count) * repeated
        each = [
            [converted(table.columns[k], table.units[k], unit, "data") for k in range(j * count, (j + 1) * count)]
            for j, unit in zip(places, self.units)
        ]
        if repeated:
            table = replace(self.table, columns=tuple(c for own in each for c in own + spare), index=table.index)
            return replace(other, table=table, occasions=self.occasions)
        return replace(other, table=tables.Table(self.names, tuple(own[0] for own in each), self.units, table.index))

    @property
    def replicates(self) -> bool:
        """Whether any quantity has them."""
        return _replicates(self.noise) is not None

    @property
    def _each_noise(self) -> list[Any]:
        if isinstance(self.noise, ByName):
            return [self.noise[name] for name in self.names]
        listed = isinstance(self.noise, list | tuple) and len(self.noise) == len(self.names)
        return list(self.noise) if listed else [self.noise] * len(self.names)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Of each quantity's noise."""
        normal = is_normal(self.scheme or self.noise)
        return tuple(Kind(isinstance(law, Replicates), normal) for law in self._each_noise)

    @property
    def episodic(self) -> tuple[bool | None, ...]:
        """What each quantity's replicates were said to be."""
        kinds = self.noise if isinstance(self.noise, Mapping) else dict.fromkeys(self.names, self.noise)
        return tuple(getattr(kinds.get(name), "episodic", None) for name in self.names)

    @property
    def units(self) -> tuple[Any, ...]:
        """Of the quantities."""
        return self.table.units[:: self.occasions]

    @property
    def noisy(self) -> tuple[bool, ...]:
        """Whether each quantity has a stated noise that is not nil."""
        return tuple(not isinstance(law, NoNoise | Replicates) for law in self._each_noise)

    @property
    def small(self) -> bool:
        """Whether the rows are few enough to be copied, and kept with the fit."""
        columns = self.table.columns
        return not any(map(partitions.is_lazy, columns)) and len(columns) * self.table.length <= HELD_CELLS

    def changed(self, options: Mapping[str, Any]) -> "Source":
        """The source with another noise, or with other values of the options that are given row by row."""
        scheme, noise = _unwrapped(options["noise"]) if "noise" in options else (self.scheme, self.noise)
        given = dict(self.given)
        if self.marks is not None and type(scheme) is not type(self.scheme):
            raise ValueError(f"The data hold text that only {type(self.scheme).__name__}(...) can read.")
        if isinstance(noise, ByName):
            noise.require_names(list(self.names))
        if [kind.replicates for kind in replace(self, noise=noise).kinds] != [kind.replicates for kind in self.kinds]:
            raise ValueError(
                'noise="replicates" reads the columns in another way than a law does: call deconvolve anew.'
            )
        if isinstance(noise, Replicates) and noise is not self.noise:
            subject = getattr(self.noise, "subject", None)
            if noise.subject is not None and not (isinstance(noise.subject, str) and noise.subject == subject):
                raise ValueError("subject says how the rows are read: call deconvolve anew.")
            noise = replace(noise, subject=subject)
        for key in PER_ROW:
            if options.get(key) is not None:
                given[key] = self._per_row(key, matching.looked_up(options[key], self.picked, key))
            elif key in options:
                given.pop(key, None)
        if self.is_per_row(options.get("threshold")):
            given["threshold"] = self.numbers(options["threshold"], "threshold", self.names)
        elif "threshold" in options:
            given.pop("threshold", None)
        if "groups" in given and len(given["groups"][1]) > MOST_GROUPS:
            raise ValueError(
                f"groups has {len(given['groups'][1]):,} different labels, over the limit of {MOST_GROUPS}."
            )
        return replace(self, noise=noise, given=given, scheme=scheme)

    def is_per_row(self, threshold: Any) -> bool:
        """Whether a threshold has a value for each row, and not for each column or group."""
        if isinstance(threshold, str) or tables.split(threshold) or partitions.is_lazy(threshold):
            return True
        if isinstance(threshold, Mapping) or not np.ndim(threshold):
            return False
        labels = tables.index_of(threshold)
        return len(threshold) != len(self.names) and (labels is None or not set(self.names) <= set(labels[:10_001]))

    def numbers(self, value: Any, what: str, names: Sequence[str] = ("",)) -> Array:
        """Numbers that come beside the data, in memory, as (names, rows). One column may serve for all the names."""
        table = self.table if self.subjects is None else self.subjects.long
        partitions.require_fixed_order(table.columns[0], what)
        found = matching.beside(matching.looked_up(value, self.picked, what), table, what)
        count = len(found.columns)
        places = matching.order(found.names, names, what) if count > 1 and found.named else None
        if places is None and count not in (1, len(names)):
            raise ValueError(f"{what} must have {len(names)} column(s); got {count}.")
        columns = [found.columns[k] for k in places or np.arange(len(names)) % count]
        if what == "threshold":
            columns = [converted(column, found.units[0], unit, what) for column, unit in zip(columns, self.units)]
        columns = [self.subjects.shared(c, what) for c in columns] if self.subjects else partitions.computed(columns)
        return np.array(columns, dtype=float)

    def constant(self, value: float) -> Any:
        """A column that has one value in all rows."""
        lead = self.table.columns[0]
        if isinstance(lead, np.ndarray):
            return np.broadcast_to(value, len(lead))
        return partitions.mapped(lead, partial(np.full_like, fill_value=value, dtype=float))

    def _per_row(self, key: str, value: Any) -> Any:
        """An option's column of numbers, or its codes and their labels."""
        table, labels = self.table if self.subjects is None else self.subjects.long, None
        if key == "covariates":
            found = covariates.read(value, table, "Covariate")
            if self.subjects is None:
                return found
            return [replace(each, values=self.subjects.shared(each.values, repr(each.name))) for each in found]
        if key == "replicate_weights":
            if not isinstance(value, ReplicateWeights):
                raise TypeError('replicate_weights must be such as ReplicateWeights(table, kind="jackknife").')
            given = matching.looked_up(value.table, self.picked, key)
            return self.numbers(given, key, [""] * len(matching.beside(given, table, key).columns)), replace(
                value, table=None
            )
        if key in ("weights", "counts"):
            column, *others = matching.beside(value, table, key).columns
            if others:
                raise ValueError(f"{key} must be one column; got {1 + len(others)}.")
        else:
            column, labels = matching.labels(value, table, key)
        if self.subjects is not None:
            column = self.subjects.shared(column, key)
        elif self.small or key in ("clusters", "strata"):
            partitions.require_fixed_order(column, key)
            (column,) = partitions.computed([column])
        return column if labels is None else (column, labels)

    def opened(self) -> "Opened":
        replicates = _replicates(self.noise)
        if isinstance(self.noise, ByName):
            stated, sides = self.noise.stated(self.table, self.names, self.picked)
        else:
            stated, sides = (None, {}) if replicates else errors.read(self.noise, self.table, self.picked)
        if replicates and replicates.adjust:
            if self.scheme:
                raise ValueError(f"Replicates(adjust=...) cannot be used with {self.scheme.subject}.")
            sides |= replicates.sides(self.table, self.occasions, self.subjects, self.picked)
        sides |= {key: self.given[key] for key in ("weights", "counts") if key in self.given}
        sides |= self.scheme.sides(self) if self.scheme else {}
        strata = None
        if "groups" in self.given:
            sides["groups"] = self.given["groups"][0]
        if self.given.keys() & {"clusters", "strata", "replicate_weights"}:
            sides["clusters"], strata = self._design()
        columns, count = partitions.together([*self.table.columns, *sides.values()]), len(self.table.columns)
        if any(map(partitions.is_lazy, columns)) and len(columns) * len(columns[0]) <= HELD_CELLS:
            columns = partitions.computed(columns)  # Each pass over lazy rows would repeat any merge or shuffle.
        table = replace(self.table, columns=tuple(columns[:count]))
        scheme, usual = self.scheme and self.scheme.without_rows(), replicates.usual if replicates else {}
        return Opened(table, self.occasions, dict(zip(sides, columns[count:])), stated, strata, scheme, usual)

    def _design(self) -> tuple[Array, Array]:
        """Each row's cluster (NaN if unknown), numbered across strata, and the `strata` of a `Design`."""
        length = self.table.length
        if "replicate_weights" in self.given:
            if self.given.keys() & {"clusters", "strata"}:
                raise ValueError("replicate_weights stand for the clusters and strata: pass one or the other.")
            table, kind = self.given["replicate_weights"]
            return kind.loadings(table, partitions.computed([self.given.get("weights", np.ones(length))])[0])
        if "counts" in self.given and "clusters" not in self.given:
            raise ValueError("strata with counts needs clusters too: a counted row is not one sampled unit.")
        strata = self.given["strata"][0] if "strata" in self.given else np.zeros(length)
        clusters = self.given["clusters"][0] if "clusters" in self.given else np.arange(length)
        keys = strata * (length + 1) + clusters
        known = ~np.isnan(keys)
        units, members = np.unique(keys[known], return_inverse=True)
        homes = (units // (length + 1)).astype(np.intp)
        if len(units) < 2:
            raise ValueError("clusters needs at least two different labels.")
        if len(units) > _MOST_CLUSTERS:
            each = max(2, _MOST_CLUSTERS // (homes.max() + 1))
            turns = np.argsort(np.lexsort((np.random.default_rng(0).random(len(units)), homes))) % each
            units, merged = np.unique(homes * each + turns, return_inverse=True)
            homes, members = units // each, merged[members]
        codes = np.full(length, np.nan)
        codes[known] = members
        return codes, homes


def _unwrapped(noise: Any) -> tuple[Scheme | None, Any]:
    """The scheme, if there is one, and the error that is added to the true value."""
    scheme, noise = (noise, noise.noise) if isinstance(noise, Scheme) else (None, noise)
    if isinstance(noise, Mapping) and scheme:
        raise TypeError(f"{type(scheme).__name__}(...) takes one noise or a list of them, not a dict.")
    if isinstance(noise, Mapping) and not isinstance(noise, ByName):
        noise = ByName(noise)
    return scheme, Replicates() if isinstance(noise, str) else noise


def _laws(noise: Any) -> Iterable[Any]:
    return noise.values() if isinstance(noise, ByName) else noise if isinstance(noise, list | tuple) else [noise]


def _replicates(noise: Any) -> Replicates | None:
    return noise.replicates if isinstance(noise, ByName) else noise if isinstance(noise, Replicates) else None


@dataclass(frozen=True, eq=False)
class Opened:
    """A source that is ready to be read."""

    table: tables.Table
    occasions: int
    sides: Mapping[str, Any]
    stated: errors.Stated | None  # None for replicates.
    strata: Array | None  # Each cluster's stratum, if there is a design.
    scheme: Scheme | None
    adjust: Mapping[str, float | None]  # Covariates of an occasion, and their usual means.

    @cached_property
    def rows(self) -> Rows:
        """The clean rows."""
        return self._cleaned(slice(None), self.occasions, self.sides, self.scheme)

    def quantity(self, j: int) -> Rows:
        """The clean rows of one quantity, whatever the others lack."""
        own = () if self.stated is None else self.stated.columns[j].bars
        sides = {name: side for name, side in self.sides.items() if name in own or name[:3] not in ("bar", "cov")}
        start, count = j * self.occasions, 1 if self.stated and self.stated.only(j) else self.occasions
        return self._cleaned(slice(start, start + count), count, sides, self.scheme and self.scheme.only(j))

    def _cleaned(self, columns: slice, occasions: int, sides: Mapping[str, Any], scheme: Scheme | None) -> Rows:
        cleaner = Cleaner(self.table.names[columns], occasions, self.table.index)
        rows = Rows.of(self.table.columns[columns], sides)
        return rows.map(cleaner if scheme is None else partial(scheme.cleaned, cleaner))
