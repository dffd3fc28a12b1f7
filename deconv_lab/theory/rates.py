"""The rates of convergence that the two papers prove, as functions of smoothness, noise and dimension."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array


@dataclass(frozen=True, eq=False)
class CdfRate:
    """The minimax L¹ and L² rate for a CDF under noise: the error falls as n^(−exponent) · (ln n)^log_power.

    Symbols and equations are Scricciolo's. Coordinates are numbered from 0.

    References
    ----------
    Scricciolo, "Adaptive minimax multivariate L¹-deconvolution: harmonic-mean rates under noise filtering, and a
    1-Wasserstein equivalence".

    Examples
    --------
    >>> cdf_rate(alpha=0, beta=[1, 1]).exponent
    0.25
    """

    alpha: Array
    beta: Array
    exponent: float  # E/2, (19)
    log_power: float  # A half for each coordinate with β = ½, Theorem 4.3.
    difficulty: Array  # Each coordinate's term (β − ½)₊/(α + 1) in 1/E.
    harmonic_mean: float  # H_CF, (21); infinite when no coordinate is active.
    active: tuple[int, ...]  # The coordinates with β > ½, (20).
    bottleneck: int | None  # The active coordinate with the largest term; the first, in a tie.
    bandwidth_exponents: Array  # The best h_j is of order n^(−bandwidth_exponents[j]).
    density_exponent: float  # The exponent for the density instead of the CDF, §6.1.
    marginal_exponents: Array  # The exponent for each coordinate's CDF alone.

    @property
    def dimension(self) -> int:
        return len(self.alpha)

    @property
    def wasserstein_exponent(self) -> float:
        """The exponent of ψ_n, which Theorem 8.2 states for W₁ between product distributions."""
        return self.exponent

    @property
    def slowest_marginal_exponent(self) -> float:
        """The W₁ exponent that `independent=True` reaches. With two active coordinates it beats ψ_n's."""
        return float(self.marginal_exponents.min())

    def error(self, n: ArrayLike) -> Array:
        """The order of the error at sample size `n`, with constant 1."""
        return _order(n, self.exponent, self.log_power)

    def __str__(self) -> str:
        if self.exponent == 0:
            return "Under supersmooth noise the CDF's error falls more slowly than any power of n."
        if self.bottleneck is None:
            cause = "No coordinate has β > ½, so the noise does not change the power of n."
        else:
            cause = f"Active coordinates: {list(self.active)}; the bottleneck is {self.bottleneck}."
        return f"The CDF's error falls as {_formula(self.exponent, self.log_power)}. {cause}"


@dataclass(frozen=True, eq=False)
class DensityRate:
    """The pointwise rule's L_p risk without noise: it falls as n^(−exponent) · (ln n)^log_power.

    Symbols and equations are Goldenshluger and Lepski's. No estimator has a larger exponent (Theorem 3).

    References
    ----------
    Goldenshluger and Lepski, "On adaptive minimax density estimation on ℝᵈ".

    Examples
    --------
    >>> density_rate(beta=2, r=2, p=2).zone
    'dense'
    """

    exponent: float  # ν, or ν(θ); 0 where no estimator is consistent.
    zone: str  # "tail", "dense" or "sparse". Both boundaries belong to the dense zone.
    part: str | None  # In the sparse zone, "s < 1" or "s ≥ 1".
    log_power: float  # All of the upper bound's logarithms: those of μ_n and of (ln n / n)^ν.
    extra_log_power: float  # Those of μ_n alone.
    lower_log_power: float  # The lower bound's.
    consistent: bool  # Whether any estimator is consistent over the whole class.
    smoothness: float  # β, where 1/β = Σ 1/β_j.
    s: float  # 1/s = Σ 1/(β_j r_j).
    tail_boundary: float  # The tail zone is p below this.
    sparse_boundary: float  # The sparse zone is p above this.
    critical_theta: float | None  # θ*, at or below which this p leaves the tail zone; None if it is never in it.

    def error(self, n: ArrayLike) -> Array:
        """The order of the risk at sample size `n`, with constant 1."""
        return _order(n, self.exponent, self.log_power)

    def __str__(self) -> str:
        zone = f"{self.zone.capitalize()} zone" + (f" ({self.part})" if self.part else "")
        if self.consistent:
            return f"{zone}: the risk falls as {_formula(self.exponent, self.log_power)}."
        cure = "without a bound on the tails (theta < 1)" if self.zone == "tail" else "in the supremum norm when s ≤ 1"
        return f"{zone}: no consistent estimator exists {cure}."


def cdf_rate(alpha: ArrayLike, beta: ArrayLike) -> CdfRate:
    """The best possible rate for the CDF of a signal of smoothness `alpha`, under noise with |φ(t)| ~ |t|^(−beta).

    Parameters
    ----------
    alpha, beta : number, or one for each coordinate
        `alpha=0` asks only for a density, `beta=0` is no noise, and either may be infinite.

    References
    ----------
    Scricciolo, "Adaptive minimax multivariate L¹-deconvolution: harmonic-mean rates under noise filtering, and a
    1-Wasserstein equivalence", Theorems 4.3, 5.1 and 8.2.

    Examples
    --------
    >>> cdf_rate(alpha=0, beta=[1, 1]).exponent
    0.25
    """
    alphas, betas = _vectors(alpha=(alpha, 0), beta=(beta, 0))
    if np.any(np.isinf(alphas) & np.isinf(betas)):
        raise ValueError("alpha and beta are both infinite on one coordinate: the theory gives no rate for that.")
    difficulty = np.maximum(betas - 0.5, 0) / (alphas + 1)
    total = float(difficulty.sum())
    active = np.flatnonzero(betas > 0.5)
    exponent = 0.5 / (1 + total)
    density_total = float(((betas + 0.5) / alphas).sum()) if alphas.all() else math.inf
    return CdfRate(
        alpha=alphas,
        beta=betas,
        exponent=exponent,
        log_power=0.5 * int(np.sum(betas == 0.5)),
        difficulty=difficulty,
        harmonic_mean=len(alphas) / total if total else math.inf,
        active=tuple(active.tolist()),
        bottleneck=int(active[difficulty[active].argmax()]) if len(active) else None,
        bandwidth_exponents=exponent / (alphas + 1),
        density_exponent=0.5 / (1 + density_total),
        marginal_exponents=0.5 / (1 + difficulty),
    )


def density_rate(beta: ArrayLike, r: ArrayLike, p: float, theta: float | None = None) -> DensityRate:
    """The rate in L_`p` for a bounded density with `beta` derivatives in L_`r`, observed without noise.

    Parameters
    ----------
    beta, r : number, or one for each coordinate
    p : number
        `r` and `p` run from 1 to infinity.
    theta : number in (0, 1]
        The tail dominance index (4.2): the smaller, the lighter the tails.

    References
    ----------
    Goldenshluger and Lepski, "On adaptive minimax density estimation on ℝᵈ", Theorems 2 to 4, Corollary 1 and, at p = 1
    and p = ∞, Remarks 2 and 3.

    Examples
    --------
    >>> rate = density_rate(beta=2, r=2, p=2)
    >>> rate.zone, rate.exponent
    ('dense', 0.4)
    """
    betas, indices = _vectors(beta=(beta, 0), r=(r, 1))
    if not np.all((betas > 0) & np.isfinite(betas)):
        raise ValueError(f"beta must be positive and finite; got {beta!r}.")
    if not p >= 1:
        raise ValueError(f"p must be at least 1; got {p!r}.")
    if theta is not None and not 0 < theta <= 1:
        raise ValueError(f"theta must be above 0 and at most 1, or None; got {theta!r}.")
    dimension, tails = len(betas), 1.0 if theta is None else theta
    roughness, sparsity = float(np.sum(1 / betas)), float(np.sum(1 / (betas * indices)))  # 1/β and 1/s
    sparsity = 1.0 if _equal(sparsity, 1) else sparsity
    s = 1 / sparsity if sparsity else math.inf
    tail_boundary, sparse_boundary = (2 + roughness) / (1 / tails + sparsity), s * (2 + roughness)
    on_tail_boundary, on_sparse_boundary = _equal(p, tail_boundary), _equal(p, sparse_boundary)

    zone, part, exponent = "dense", None, 1 / (2 + roughness)
    if p < tail_boundary and not on_tail_boundary:
        zone, exponent = "tail", (1 - tails / p) / (1 - tails * sparsity + roughness)
    elif p > sparse_boundary and not on_sparse_boundary:
        zone, part = "sparse", "s < 1" if s < 1 else "s ≥ 1"
        exponent = s / p if s < 1 else (1 - sparsity + roughness / p) / (2 - 2 * sparsity + roughness)

    if theta is None and (zone == "tail" or on_tail_boundary):
        extra = dimension / p
    else:
        extra = 1 / p if on_tail_boundary or on_sparse_boundary else 0.0
    extra = extra if exponent else 0.0
    logarithms = dimension if p == 1 or np.any(indices == 1) else 1
    slack = (2 + roughness) / p - sparsity
    return DensityRate(
        exponent=exponent,
        zone=zone,
        part=part,
        log_power=extra + logarithms * exponent,
        extra_log_power=extra,
        lower_log_power=exponent if part == "s ≥ 1" else 0.0,
        consistent=exponent > 0,
        smoothness=1 / roughness,
        s=s,
        tail_boundary=tail_boundary,
        sparse_boundary=sparse_boundary,
        critical_theta=1 / slack if slack >= 1 else None,
    )


def _vectors(**named: tuple[ArrayLike, float]) -> list[Array]:
    """Arguments, each given with its least allowed value, as vectors of one length."""
    vectors = []
    for name, (value, least) in named.items():
        try:
            vector = np.atleast_1d(np.array(value, dtype=float))
        except (TypeError, ValueError):
            raise TypeError(f"{name} must be a number, or one for each coordinate; got {value!r}.") from None
        if vector.ndim > 1 or not vector.size or not np.all(vector >= least):
            raise ValueError(f"{name} must be a number of at least {least}, or one for each coordinate; got {value!r}.")
        vectors.append(vector)
    lengths = [len(vector) for vector in vectors]
    if len(set(lengths) - {1}) > 1:
        raise ValueError(f"{' and '.join(named)} need one value for each coordinate; got lengths {lengths}.")
    return [np.resize(vector, max(lengths)) for vector in vectors]


def _equal(a: float, b: float) -> bool:
    """Equality up to rounding, so that a boundary typed as a fraction is on the boundary."""
    return math.isclose(a, b, rel_tol=1e-12)


def _order(n: ArrayLike, exponent: float, log_power: float) -> Array:
    sizes = np.asarray(n, dtype=float)
    return sizes**-exponent * np.log(sizes) ** log_power


def _formula(exponent: float, log_power: float) -> str:
    return f"n^(−{exponent:.4g})" + (f" · (ln n)^{log_power:.4g}" if log_power else "")
