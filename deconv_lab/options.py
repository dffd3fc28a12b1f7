"""The options of `deconvolve`: which values each takes, and what a refit carries over."""

import difflib
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching, tables
from deconv_lab.data import units as unit
from deconv_lab.limits import JOINT_COLUMNS, MIXTURE_COLUMNS
from deconv_lab.measurement.laws.base import positive
from deconv_lab.measurement.source import PER_ROW, Kind
from deconv_lab.measurement.standardisation import TRANSFORMS, BoxCox
from deconv_lab.methods import METHODS, estimator
from deconv_lab.methods.base import Settings
from deconv_lab.methods.binned.kernels import NAMED, HigherOrder

CHOICES: dict[str, tuple[str, ...]] = {
    "noise": ("replicates",),
    "method": METHODS,
    "target": ("cdf", "density"),
    "kernel": tuple(NAMED),
    "penalty": ("paper",),
    "projection": ("l2", "l1"),
    "transform": tuple(TRANSFORMS),
    "noise_scale": ("transformed", "original"),
    "side": ("below", "above"),
}
STEERING = tuple(field.name for field in fields(Settings))
READING = ("noise", *PER_ROW, "transform", "noise_scale", "reference", "independent")  # These need the rows again.
NAMES = (*STEERING, *READING, "method", "support", "noise_factor", "threshold", "side", "units")
_KERNEL_ONLY = ("target", "bandwidth", "kernel", "penalty", "projection")  # Each makes that method the default.
_WORDS_ONLY = ("method", "target", "projection", "noise_scale", "side")
_PER_COLUMN = ("bandwidth", "kernel", "grid", "support", "transform", "threshold", "units")


@dataclass(frozen=True)
class PerRow:
    """Stands, among a fit's options, for one that has a value in each row."""

    def __repr__(self) -> str:
        return "<one for each row>"


def choose(name: str, value: Any) -> Any:
    """Refuse a word that the option does not know."""
    if (isinstance(value, str) or name in _WORDS_ONLY) and not (isinstance(value, str) and value in CHOICES[name]):
        near = difflib.get_close_matches(str(value).lower(), CHOICES[name], 1)
        others = {"noise": "a law such as Normal(sd=...)", "penalty": "a number", "transform": "BoxCox(power)"}
        allowed = [*map(repr, CHOICES[name]), *([others[name]] if name in others else [])]
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ValueError(f"{name} must be {' or '.join(allowed)}; got {reprlib.repr(value)}.{hint}")
    return value


def carried(old: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a refit: the changes, and what the user had set that still has a meaning. None unsets."""
    for name in changes:
        if name not in NAMES:
            near = difflib.get_close_matches(name, NAMES, 1)
            raise TypeError(f"refit has no option {name!r}." + (f" Did you mean {near[0]!r}?" if near else ""))
    if "method" not in changes and old.get("method") == "likelihood" and _asks_for_kernel(changes):
        changes = {**changes, "method": "kernel"}
    method = changes.get("method", old.get("method"))
    stale = set() if method is None else set(STEERING) - estimator(choose("method", method)).takes
    if _asks_for_kernel(changes):
        stale.add("point_mass")
    if method == "pointwise":
        stale.add("target")
    for new, displaced in (("bandwidth", "penalty"), ("penalty", "bandwidth")):
        if changes.get(new) is not None:
            stale.add(displaced)
    if changes.get("target") == "density":
        stale.add("projection")
    if "transform" in changes:
        stale |= {"bandwidth", "noise_scale"}
    merged = {name: value for name, value in old.items() if name not in stale} | dict(changes)
    return {name: value for name, value in merged.items() if value is not None}


def _asks_for_kernel(given: Mapping[str, Any]) -> bool:
    return any(given.get(name) is not None for name in _KERNEL_ONLY)


def plain(name: str, value: Any, names: Sequence[str], units: Sequence[Any]) -> Any:
    """An option's value without labels or units: in the order of the columns, and in their units."""
    if name not in _PER_COLUMN or isinstance(value, PerRow):
        return value
    if name == "threshold" and _by_group(value, names):
        return {label: plain(name, each, names, units) for label, each in value.items()}
    if name == "bandwidth" and tables.split(value, name):
        matrix, labels = matching.square(value, name)
        places = matching.order(labels, names, name)
        return matrix if places is None else matrix[np.ix_(places, places)]
    value = value if isinstance(value, Mapping) else matching.by_column(value, names, name)
    if not unit.has_unit(value):
        return value
    if name == "bandwidth" and getattr(value, "ndim", 0) == 2:
        raise ValueError("A bandwidth matrix must be plain numbers, in the data's units.")

    def single(value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else np.shape(value)
        return shape == (2,) and not any(map(np.iterable, value)) if name == "support" else not shape

    each = [unit.plain(*pair, name) for pair in zip(_per_column(name, value, names, lambda v: v, single), units)]
    return each[0] if len(each) == 1 else each


def _by_group(threshold: Any, names: Sequence[str]) -> bool:
    return isinstance(threshold, Mapping) and bool(threshold) and not any(key in names for key in threshold)


def require_noise_scale(given: Mapping[str, Any], transforms: Sequence[BoxCox | None], noisy: Sequence[bool]) -> None:
    """A stated noise under a transform could be on either scale, so the user must say which."""
    if "noise_scale" not in given and any(transform and stated for transform, stated in zip(transforms, noisy)):
        raise ValueError(
            'With a transform, say which scale the stated noise is on: noise_scale="transformed" (such as an sd of '
            'the logarithm) or noise_scale="original" (an error bar in the data\'s own units).'
        )


@dataclass(frozen=True, eq=False)
class Options:
    """The options, checked, with one value for each column where they may differ. All are in the user's units."""

    method: str
    fallback: bool  # Whether it is the kernel method only because the likelihood cannot take the noise.
    independent: bool
    settings: Settings
    support: tuple[tuple[float, float], ...]
    transforms: tuple[BoxCox | None, ...]
    choose: tuple[bool, ...]  # Whether the data choose each transform.
    original: bool
    noise_factor: float
    threshold: tuple[float | None, ...]
    thresholds: Mapping[Any, tuple[float | None, ...]]  # By label, where each group has its own.
    units: tuple[str, ...]

    @classmethod
    def read(
        cls, given: Mapping[str, Any], names: Sequence[str], units: Sequence[Any], kinds: Sequence[Kind]
    ) -> "Options":
        """`kinds` are those of the columns' noise."""
        for name in (*_WORDS_ONLY, "penalty"):
            if name in given:
                choose(name, given[name])
        independent = _flag("independent", given.get("independent", False))
        dimension = 1 if independent else len(names)
        likelihood = MIXTURE_COLUMNS if all(kind.normal for kind in kinds) else estimator("likelihood").max_dimension
        beyond = likelihood < dimension <= JOINT_COLUMNS
        method = given.get("method", "kernel" if beyond or _asks_for_kernel(given) else "likelihood")
        _require_honoured(given, method, any(kind.replicates for kind in kinds))
        _require_dimension(method, dimension, likelihood)

        def each(name: str, read: Callable[[Any], Any], single: Callable[[Any], bool] = np.isscalar) -> tuple[Any, ...]:
            return _per_column(name, given.get(name), names, read, single)

        penalty, projection = given.get("penalty"), given.get("projection")
        if independent and method == "kernel" and given.get("target") != "density":
            projection = projection or "l1"
        settings = Settings(
            target=given.get("target"),
            bandwidth=_bandwidth(given["bandwidth"], names, independent) if "bandwidth" in given else None,
            kernel=each("kernel", _kernel, _not_a_list) if "kernel" in given else None,
            penalty=penalty if penalty is None or isinstance(penalty, str) else positive("penalty", penalty),
            projection=projection,
            grid=each("grid", _grid) if "grid" in given else None,
            blend=_flag("blend", given["blend"]) if "blend" in given else None,
            point_mass=_point_mass(given.get("point_mass"), dimension),
        )
        transforms = each("transform", _transform, _not_a_list)
        if "noise_scale" in given and not any(t and not kind.replicates for t, kind in zip(transforms, kinds)):
            raise ValueError("noise_scale is only for a stated noise together with a transform.")
        unset = each("transform", lambda t: t is None and "bandwidth" not in given, _not_a_list)
        labels = each("units", lambda label: label, lambda label: np.isscalar(label) or not np.iterable(label))
        by_group = given["threshold"] if "groups" in given and _by_group(given.get("threshold"), names) else {}
        own = by_group or isinstance(given.get("threshold"), PerRow)
        return cls(
            method=method,
            fallback=beyond and "method" not in given and not _asks_for_kernel(given),
            independent=independent,
            settings=settings,
            support=each("support", _bounds, _is_pair),
            transforms=transforms,
            choose=tuple(free and kind.replicates for free, kind in zip(unset, kinds)),
            original=given.get("noise_scale") == "original",
            noise_factor=positive("noise_factor", given.get("noise_factor", 1.0), zero=True),
            threshold=(None,) * len(names) if own else each("threshold", _threshold),
            thresholds={
                label: _per_column("threshold", value, names, _threshold, np.isscalar)
                for label, value in by_group.items()
            },
            units=tuple(map(unit.label, labels, units)),
        )

    def require_groups(self, labels: Sequence[Any]) -> None:
        """Refuse thresholds by group that leave one out."""
        if self.thresholds and (absent := [label for label in labels if label not in self.thresholds]):
            raise ValueError(f"threshold has no value for group {absent[0]!r}; it names {list(self.thresholds)}.")


def _require_honoured(given: Mapping[str, Any], method: str, replicates: bool) -> None:
    kind = estimator(method)
    for name in STEERING:
        if name in given and name not in kind.takes:
            takers = " or ".join(f'"{other}"' for other in METHODS if name in estimator(other).takes)
            raise ValueError(f'method="{method}" has no use for {name}: leave it out, or use method={takers}.')
    if "bandwidth" in given and "penalty" in given:
        raise ValueError("penalty steers the choice of a bandwidth, so it has no use when bandwidth is given.")
    if "reference" in given and not replicates:
        raise ValueError('reference names an occasion, so it is only for noise="replicates".')


def _require_dimension(method: str, dimension: int, likelihood: int) -> None:
    """`likelihood` is the most columns that the likelihood method takes under this noise."""
    most = likelihood if method == "likelihood" else estimator(method).max_dimension
    if dimension <= most:
        return
    cures, noise = ["independent=True"], ""
    if dimension <= likelihood:
        cures.append('method="likelihood"')
    elif dimension <= JOINT_COLUMNS:
        cures.append(f'method="kernel" (up to {JOINT_COLUMNS})')
    if likelihood < dimension <= MIXTURE_COLUMNS:
        noise = " under a noise that is not normal" * (method == "likelihood")
        cures.append(f"the default method with a Normal noise of the same sd (up to {MIXTURE_COLUMNS})")
    raise ValueError(
        f'method="{method}" fits up to {most} columns jointly{noise}; the data have {dimension}. Use '
        f'{", ".join(cures)}, or fit pairs of columns. If they repeat one reading, use noise="replicates".'
    )


def _per_column(
    name: str, value: Any, names: Sequence[str], read: Callable[[Any], Any], single: Callable[[Any], bool]
) -> tuple[Any, ...]:
    """From one value for all columns, a list of one for each, or a dict by column name."""
    if value is None or (not isinstance(value, Mapping) and single(value)):
        return (read(value),) * len(names)
    if isinstance(value, Mapping):
        if unknown := [key for key in value if key not in names]:
            raise ValueError(f"{name} names {unknown[0]!r}, but the columns are {', '.join(map(repr, names))}.")
        return tuple(read(value.get(key)) for key in names)
    if not hasattr(value, "__len__") or len(value) != len(names):
        got = f"{len(value)} values" if hasattr(value, "__len__") else repr(value)
        raise ValueError(f"{name} must be one value, or one for each of the {len(names)} column(s); got {got}.")
    return tuple(map(read, value))


def _not_a_list(value: Any) -> bool:
    return not isinstance(value, list | tuple | np.ndarray)


def _is_pair(value: Any) -> bool:
    return _not_a_list(value) or (len(value) == 2 and all(map(_not_a_list, value)))


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def _kernel(value: Any) -> str | HigherOrder | None:
    if value is None or isinstance(value, HigherOrder | str):
        return choose("kernel", value)
    raise TypeError(f"kernel must be {', '.join(map(repr, NAMED))} or HigherOrder(order); got {value!r}.")


def _transform(value: Any) -> BoxCox | None:
    if value is None or value is False or isinstance(value, BoxCox):
        return value or None
    return TRANSFORMS[choose("transform", value if isinstance(value, str) else repr(value))]


def _point_mass(value: Any, dimension: int) -> float | bool | None:
    if value is None or value is False:
        return value
    if isinstance(value, bool) or not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(f"point_mass must be the place of the mass, such as 0, or False for none; got {value!r}.")
    if dimension > 1:
        raise ValueError("point_mass is for one column at a time: use independent=True, or fit the column alone.")
    return float(value)


def _grid(value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 4:
        raise ValueError(f"grid is the number of nodes on an axis, a whole number of at least 4; got {value!r}.")
    return int(value)


def _threshold(value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(f"threshold must be a finite number; got {value!r}.")
    return None if value is None else float(value)


def _bounds(pair: Any) -> tuple[float, float]:
    if pair is None:
        return -math.inf, math.inf
    if not _not_a_list(pair) and len(pair) == 2 and all(end is None or isinstance(end, Real) for end in pair):
        low, high = (float(open_end if end is None else end) for end, open_end in zip(pair, (-math.inf, math.inf)))
        if low < high:
            return low, high
    raise ValueError(f"support must be (low, high) with low < high, and None for an open end; got {pair!r}.")


def _bandwidth(value: Any, names: Sequence[str], independent: bool) -> Array:
    if np.ndim(value) < 2:
        value = value.item() if isinstance(value, np.ndarray) and not value.ndim else value
        return np.array(_per_column("bandwidth", value, names, lambda h: positive("bandwidth", h), np.isscalar))
    matrix, d = np.array(value, dtype=float), len(names)
    if independent or matrix.shape != (d, d):
        raise ValueError(f"A bandwidth matrix needs a joint fit, and shape ({d}, {d}); got shape {matrix.shape}.")
    if np.isfinite(matrix).all() and (np.diag(matrix) > 0).all():
        root = np.sqrt(np.diag(matrix))
        unitless = matrix / np.outer(root, root)
        if np.allclose(unitless, unitless.T) and np.linalg.eigvalsh(unitless)[0] > 1e-9:
            return matrix
    raise ValueError(f"A bandwidth matrix must be symmetric and positive definite; got {matrix.tolist()}.")
