"""A kind of noise for each quantity, by its name: replicates for one, bars for another, a third exact."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from deconv_lab.data import tables
from deconv_lab.data.tables import Table
from deconv_lab.measurement import occasions as repeats
from deconv_lab.measurement import stated as errors
from deconv_lab.measurement.laws.formulas import NoNoise
from deconv_lab.measurement.occasions import Replicates
from deconv_lab.measurement.scheme import Scheme


class ByName(Mapping[str, Any]):
    """Each quantity's law, or `Replicates`. In the table, one with a law has its readings in its first column."""

    def __init__(self, laws: Mapping[Any, Any]) -> None:
        self._laws = {tables.name_of(name): _checked(name, law) for name, law in laws.items()}
        learned = [law for law in self.values() if isinstance(law, Replicates)]
        self.replicates = learned[0] if learned else None
        if any(law.adjust for law in learned) and len(set(learned)) > 1:
            raise ValueError("Quantities share their occasions: give them one and the same Replicates(adjust=...).")

    def __getitem__(self, name: str) -> Any:
        return self._laws[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._laws)

    def __len__(self) -> int:
        return len(self._laws)

    def __repr__(self) -> str:
        return repr(self._laws)

    def read(self, data: Any) -> tuple[Table, tuple[str, ...], int]:
        """As `occasions.read`."""
        frame = tables.split(data)
        if frame is None and not isinstance(data, Mapping):
            raise TypeError(f"A noise by name needs data by name: a dict or a frame with {list(self)}.")
        parts = {tables.name_of(name): part for name, part in (frame.by_name if frame else data).items()}
        self.require_names(list(parts))
        return repeats.read(parts, [name for name in parts if not self._repeats(name)])

    def require_names(self, names: list[str]) -> None:
        if lacking := [name for name in names if name not in self]:
            raise ValueError(f"noise has no entry for {lacking[0]!r}. For exact readings, give it NoNoise().")
        if unknown := [name for name in self if name not in names]:
            raise ValueError(f"noise names {unknown[0]!r}, but the data have {', '.join(map(repr, names))}.")

    def _repeats(self, name: str) -> bool:
        return isinstance(self[name], Replicates)

    def stated(
        self, table: Table, names: tuple[str, ...], picked: Mapping[str, Any]
    ) -> tuple[errors.Stated | None, dict[str, Any]]:
        """As `stated.read`; None if all have replicates."""
        repeated, step = tuple(j for j, name in enumerate(names) if self._repeats(name)), len(table.names) // len(names)
        if len(repeated) == len(names):
            return None, {}
        firsts = Table(names, table.columns[::step], table.units[::step], table.index)
        stated, sides = errors.read(
            [NoNoise() if self._repeats(name) else self[name] for name in names], firsts, picked
        )
        return replace(stated, repeated=repeated), sides


def _checked(name: Any, law: Any) -> Any:
    if isinstance(law, str) and law != "replicates":
        raise ValueError(f"The noise of {name!r} must be 'replicates' or a law such as Normal(sd=...); got {law!r}.")
    if isinstance(law, Scheme):
        raise TypeError(f"{type(law).__name__}(...) cannot be mixed with other kinds of noise: fit {name!r} alone.")
    if getattr(law, "subject", None) is not None:
        raise ValueError(f"In a noise by name, {name!r} needs a row for each subject and a column for each occasion.")
    return Replicates() if isinstance(law, str) else law
