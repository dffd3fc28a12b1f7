"""What a kind of reading that is more than a value plus noise must say, to take part in a fit."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from deconv_lab.data.cleaning import Cleaner
from deconv_lab.data.rows import Block
from deconv_lab.measurement.occasions import Replicates

if TYPE_CHECKING:
    from deconv_lab.measurement.model import Measurement
    from deconv_lab.measurement.plan import Plan
    from deconv_lab.measurement.prepared import Prepared
    from deconv_lab.measurement.source import Source


class Scheme(ABC):
    """An observation scheme, passed as `noise`. Its methods are in the order in which a fit calls them."""

    subject: ClassVar[str]  # What it is for, as in "the kernel method cannot take …".
    additive: ClassVar[bool] = False  # Whether, underneath, a reading is the true value plus `noise`.

    noise: Any  # The error that is added to the true value, if any.
    given: Mapping[str, Any] = {}  # Its arguments that may have a value in each row, or name a column.

    def parsed(self, data: Any) -> tuple[Any, Any]:
        """The data as numbers, and whatever else their cells said, which becomes the source's `marks`."""
        return data, None

    def sides(self, source: "Source") -> dict[str, Any]:
        """The columns that must travel with the rows."""
        return {}

    def without_rows(self) -> Self:
        """A copy for a fit to keep, once the sides have been taken."""
        other = copy.copy(self)
        other.given = {}
        return other

    def only(self, j: int) -> Self:
        """The scheme of one quantity."""
        return self

    def cleaned(self, cleaner: Cleaner, block: Block) -> Block:
        """Checked rows, whose values are the raw data as charts should show them."""
        return cleaner(block)

    def require(self, plan: "Plan") -> None:
        """Refuse options that make no sense with this scheme."""
        return

    def learned(self, prepared: "Prepared", whole: "Prepared | None") -> "Prepared":
        """The rows with what their replicates teach."""
        return prepared.with_replication(whole)

    @abstractmethod
    def measurement(self, prepared: "Prepared") -> "Measurement":
        """The measurement model of the rows."""

    @property
    @abstractmethod
    def account(self) -> str:
        """The model, in sentences for a methods section."""

    @abstractmethod
    def in_words(self, noise: str) -> str:
        """A few words for the summary, given those for the added error."""


def added_error(noise: Any, scheme: str) -> Any:
    """The noise that a scheme was given, with `Replicates()` for "replicates"."""
    if isinstance(noise, Scheme):
        raise TypeError(f"{scheme}(...) needs an error that is added to the true value, so it cannot take {noise!r}.")
    if isinstance(noise, str) and noise != "replicates":
        raise ValueError(f"noise must be 'replicates' or a law such as Normal(sd=...); got {noise!r}.")
    return Replicates() if isinstance(noise, str) else noise


def shown(value: Any) -> str:
    """An argument as it would be typed, or a stand-in for an array."""
    names = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    return f"{value:g}" if isinstance(value, float) else repr(value) if isinstance(value, str) or names else "<array>"
