"""The estimated error law of one quantity's repeated readings, with the shifts between occasions and the scale.

On a Box–Cox scale, reading j of a row is its value, plus occasion j's shift and any covariates' effects, plus an error.
The likelihood of all a row's readings, Jacobian included, is integrated over the value, which for this end follows a
mixture of normal laws. So it does not matter that a reading was repeated because of what an earlier one showed. The
posterior mode is found by the method of Berndt, Hall, Hall and Hausman, which takes the information from the rows' own
scores.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft, linalg, special

from deconv_lab._types import Array
from deconv_lab.data.histogram import quantiles
from deconv_lab.measurement.adjustment import NO_ADJUSTMENT, Adjustment
from deconv_lab.measurement.laws.repeated import SCALES, exponents
from deconv_lab.measurement.standardisation import BoxCox

SCORES = np.linspace(-3, 3, 25)  # The normal scores of the quantiles whose doubt is worked out.
_GRID = (np.arange(2048) - 1024) / 32  # Errors, in their sd.
_FREQUENCIES = 2 * np.pi * fft.rfftfreq(2048, 1 / 32)
_EXPONENTS = exponents(_FREQUENCIES).conj()
_NODES = 2.6 * np.sinh(np.linspace(-1.8, 1.8, 19))  # A row's value about its mean, in sds of that mean.
_SLIP = 1e-7  # The density of a reading that has nothing to do with its row, in robust sds of the readings.
_QUICK_ROWS = 1500  # The search runs on so many rows; the last steps take all that are given.

# The priors. The power: normal, against an atom at "no transform" with these log odds.
_POWER, _POWER_SD, _POWER_ODDS = 0.4, 0.5, -2.0
# Each Gamma term's log variance over the normal term's: its mean, the sd shared by the two sides, and a side's own.
_LOGITS, _BOTH_SIDES, _ONE_SIDE = np.tile([-2.0, -3.0, -5.0, -7.0], 2), 2.0, 1.5
# Shifts: normal, with an sd whose own prior has this scale, in sds of the error, and these degrees of freedom.
_SHIFT, _SHIFT_FREEDOM = 0.05, 0.5
_LAW = slice(2, 2 + len(_LOGITS))  # The parameters: the power, log sd, these, the mixture, effects and shifts.


@dataclass(frozen=True, eq=False)
class Readings:
    """Rows of repeated readings, in the order of their means."""

    table: Array  # (rows, occasions), NaN where there is none.
    weights: Array  # These add to the effective sample size.
    step: float  # Of the rounding, or 0.
    marks: Array  # As `table`: −1 for a reading that is below the limit given, 1 for one above it, and otherwise 0.
    adjustment: Adjustment
    covariates: Array  # (rows, occasions, covariates), in its standard units.

    @cached_property
    def flat(self) -> tuple[Array, Array, Array, Array]:
        """The row, occasion and value of every reading, and where each row starts."""
        rows, occasions = np.nonzero(~np.isnan(self.table))
        return rows, occasions, self.table[rows, occasions], np.searchsorted(rows, np.arange(len(self.table)))

    def thinned(self, most: int) -> "Readings":
        """A systematic sample, in which the rows that were repeated have at least half the places."""
        if len(self.table) <= most:
            return self
        repeated = np.count_nonzero(~np.isnan(self.table), axis=1) > 1
        chances = self.weights / np.where(repeated, self.weights @ repeated, self.weights.sum())
        chances = np.minimum(chances * most / chances.sum(), 1)
        kept = np.diff(np.floor(np.cumsum(chances) + 0.4142), prepend=0) > 0
        weights = (self.weights / chances)[kept]
        weights *= min(kept.sum(), self.weights.sum()) / weights.sum()
        return replace(
            self, table=self.table[kept], weights=weights, marks=self.marks[kept], covariates=self.covariates[kept]
        )


@dataclass(frozen=True, eq=False)
class Model:
    """The parametric model, in which readings near their median keep their size in robust sds whatever the power."""

    median: float
    unit: float
    shift: float | None  # Added before the power is taken; None for no transform.
    peaks: int  # Of the mixture.
    aliases: Array  # The shift that each occasion has.
    offsets: Array  # Known shifts, on this model's scale.
    mean: Array  # Of the prior,
    precision: Array  # but for the shifts.
    free: Array  # Which parameters are estimated.
    parameters: Array
    information: Array | None = None
    log_evidence: float = -np.inf
    adjustment: Adjustment = NO_ADJUSTMENT
    spread: float = 1.0  # The prior sd of the shifts, in sds of the error.

    @property
    def mixture(self) -> slice:
        return slice(_LAW.stop, _LAW.stop + 3 * self.peaks)

    @property
    def effects(self) -> slice:
        return slice(self.mixture.stop, self.first_shift)

    @property
    def first_shift(self) -> int:
        return self.mixture.stop + len(self.adjustment.names)

    def forward(self, y: Array, power: float) -> tuple[Array, Array, Array]:
        """Readings on the model's scale, their derivative in the power, and the log of their ratio to the median."""
        if self.shift is None:
            return (y - self.median) / self.unit, np.zeros_like(y), np.zeros_like(y)
        level = self.median + self.shift
        logs, size = np.log(np.maximum((y + self.shift) / level, 1e-12)), level / self.unit  # A root takes zeros.
        below, z, above = (logs * special.exprel((power + change) * logs) for change in (-1e-4, 0, 1e-4))
        return size * z, size * (above - below) / 2e-4, logs

    def backward(self, z: Array, power: float) -> Array:
        if self.shift is None:
            return self.median + self.unit * z
        level = self.median + self.shift
        return level * special.inv_boxcox(np.maximum(z * self.unit / level, -1 / max(power, 1e-9)), power) - self.shift

    @property
    def transform(self) -> BoxCox | None:
        return None if self.shift is None else BoxCox(float(self.parameters[0]), self.shift)

    @property
    def slope(self) -> float:
        """The size of the model's unit on the transform's own scale."""
        return self.unit * (1 if self.shift is None else (self.median + self.shift) ** (self.parameters[0] - 1))

    def has_room_below(self, limit: float) -> bool:
        """Whether readings, with their errors, could lie between a limit and the foot of this scale."""
        if self.transform is None or not self.transform.power:
            return True
        return bool(self.transform.forward(np.array(limit)) > 3 * self.slope * np.exp(self.parameters[1]))

    def scores(self, readings: Readings, parameters: Array) -> tuple[Array, Array]:
        """Each row's log likelihood, and its (rows, parameters) derivative."""
        rows, occasions, y, starts = readings.flat
        power, sd, counts = parameters[0], np.exp(parameters[1]), np.bincount(rows)
        z, bend, logs = self.forward(y, power)
        z = z - self.offsets[occasions] - parameters[self.first_shift :][self.aliases[occasions]]
        covariates = readings.covariates[rows, occasions]
        z -= covariates @ parameters[self.effects]
        jacobian = np.exp((power - 1) * logs)
        box = (
            readings.step
            / self.unit
            * np.sqrt(np.average(np.minimum(jacobian, 5) ** 2, weights=readings.weights[rows]))
        )
        tables = _tables(shares(parameters), min(box / sd, 20))
        width = np.sqrt(sd**2 / counts + box**2 / 12 * (box > 2 * sd))
        nodes = _centres(z, rows, starts, 4 * (sd + box))[:, None] + width[:, None] * _NODES
        marks = readings.marks[rows, occasions].astype(np.intp)
        read = marks == 0
        if not read.all():  # A limit has a tail chance in place of a density, and no Jacobian.
            tables, logs = _with_tails(tables), logs * read
            away = np.trunc(np.add.reduceat(marks, starts) / counts)[:, None]  # A row of limits may lie far beyond.
            nodes += away * (8 - width[:, None] * _NODES[-1]).clip(0) * (away * _NODES / _NODES[-1]).clip(0) ** 2
        place = np.clip((z[:, None] - nodes[rows]) * (32 / sd) + 1024, 0, 2046.999) + 2048 * (marks % 3)[:, None]
        index = place.astype(np.intp)
        density = tables[0][index]
        density += (place - index) * np.diff(tables[0])[index]
        total = density + (_SLIP * sd / jacobian)[:, None]
        prior, prior_scores = _mixture(parameters[self.mixture], nodes, 0.3 * np.median(width))
        joint = np.add.reduceat(np.log(total), starts) + np.log(prior * np.gradient(nodes, axis=1))
        top = joint.max(axis=1)
        posterior = np.exp(joint - top[:, None])
        mass = posterior.sum(axis=1)
        posterior /= mass[:, None]
        likelihood = top + np.log(mass) + np.add.reduceat((power - 1) * logs - read * np.log(sd), starts)

        own = np.ascontiguousarray(tables.T, dtype=np.float32)[(place + 0.5).astype(np.intp)]
        by_reading = ((posterior[rows] / total).astype(np.float32)[:, None] @ own)[:, 0].astype(float)
        genuine, pull = by_reading[:, 0], by_reading[:, 1] / sd
        result = np.zeros((len(counts), len(parameters)))
        result[:, 0] = np.add.reduceat(pull * bend + genuine * logs, starts)
        result[:, 1 : _LAW.stop] = np.add.reduceat(by_reading[:, 2:], starts)
        result[:, self.mixture] = np.einsum("pnq,nq->np", prior_scores, posterior / prior)
        result[:, self.effects] = -np.add.reduceat(pull[:, None] * covariates, starts)
        np.subtract.at(result, (rows, self.first_shift + self.aliases[occasions]), pull)
        return likelihood, result

    def fitted(self, readings: Readings, steps: int) -> "Model":
        theta, spread, weights, shifts = self.parameters, self.spread, readings.weights, slice(self.first_shift, None)
        likelihood, scores = self.scores(readings, theta)
        for taken in range(steps + 1):
            prior = linalg.block_diag(self.precision, np.eye(len(theta[shifts])) / (spread * np.exp(theta[1])) ** 2)
            information, gradient = (
                (scores.T * weights) @ scores + prior,
                weights @ scores - prior @ (theta - self.mean),
            )
            free = self.free.copy()
            free[0] &= theta[0] > 0 or gradient[0] > 0  # No power is below 0.
            inverse, step = np.linalg.inv(information[np.ix_(free, free)]), np.zeros(len(theta))
            step[free] = inverse @ gradient[free]
            objective = weights @ likelihood - (theta - self.mean) @ prior @ (theta - self.mean) / 2
            if taken == steps or (gradient @ step < 0.06 and taken > 1):
                break
            length = min(1, 0.4 / max(abs(step[0]), 1e-9), 1 / max(abs(step[1]), 1e-9), 3 / np.abs(step[2:]).max())
            for _ in range(4):
                trial = theta + length * step
                trial[0] = np.clip(trial[0], 0, 2)
                result = self.scores(readings, trial)
                if weights @ result[0] - (trial - self.mean) @ prior @ (trial - self.mean) / 2 > objective:
                    break
                length /= 3
            else:
                break
            theta, (likelihood, scores) = trial, result
            if count := int(free[shifts].sum()):  # MacKay's update of the shifts' prior sd.
                freedom = max(count - np.trace(inverse[-count:, -count:]) * prior[-1, -1], 0)
                squares = theta[shifts] @ theta[shifts] / np.exp(2 * theta[1])
                spread = np.sqrt((_SHIFT_FREEDOM * _SHIFT**2 + squares) / (_SHIFT_FREEDOM + freedom))
        own = np.ix_(self.free, self.free)
        evidence = objective + (np.linalg.slogdet(prior[own])[1] - np.linalg.slogdet(information[own])[1]) / 2
        return replace(self, parameters=theta, information=information, log_evidence=float(evidence), spread=spread)

    def errors(self, parameters: Array, count: float) -> tuple[Array, Array]:
        """Values and weights for one reading's error, as far out as `count` readings would show it."""
        masses = _tables(shares(parameters), 0)[0].reshape(-1, 4).sum(axis=1)
        running, rare = np.cumsum(masses) / masses.sum(), min(0.3 / count, 1e-3)
        kept = masses * np.clip(np.minimum(running, 1 - running + masses / masses.sum()) / rare - 1, 0, 1)
        values, kept = _GRID.reshape(-1, 4).mean(axis=1)[kept > 0], kept[kept > 0] / kept.sum()
        return np.exp(parameters[1]) * (values - values @ kept), kept

    @property
    def size_doubt(self) -> float:
        """The standard error of the log of the error's sd."""
        return float(self.standard_errors(slice(1, 2))[0])

    def departures(self, parameters: Array, count: float) -> tuple[Array, Array]:
        """As `errors`, with the effects of a usual occasion added."""
        return self.adjustment.departures(parameters[self.effects], *self.errors(parameters, count))

    def standard_errors(self, own: slice) -> Array:
        """Of some parameters, where the power is known. That of a parameter which was not estimated is 0."""
        assert self.information is not None
        free, variances = np.flatnonzero(self.free[1:]) + 1, np.zeros(len(self.free))
        variances[free] = np.linalg.inv(self.information[np.ix_(free, free)]).diagonal()
        return np.sqrt(variances[own])

    def doubt(self, reference: int, count: float) -> Array:
        """Independent changes, each of one sd, that doubt about all but the mixture makes to X's quantiles at `SCORES`.

        The first row holds those quantiles. All are in the user's units.
        """
        assert self.information is not None

        def usual(theta: Array) -> Array:
            weights, means, logs = theta[self.mixture].reshape(3, -1)
            sds = np.hypot(np.exp(logs), 0.2 * np.exp(theta[1]))
            x = np.sort((means[:, None] + sds[:, None] * np.linspace(-4.5, 4.5, 181)).ravel())
            z = np.interp(special.ndtr(SCORES), special.ndtr((x[:, None] - means) / sds) @ special.softmax(weights), x)
            z += self.offsets[reference] + theta[self.first_shift + self.aliases[reference]]
            errors, masses = self.departures(theta, count)
            return self.backward(z[:, None] + errors, theta[0]) @ masses

        free, centre = np.flatnonzero(self.free), usual(self.parameters)
        covariance = np.linalg.inv(self.information[np.ix_(free, free)])
        jacobian = np.zeros((len(SCORES), len(free)))
        for k, at in enumerate(free):
            if at < self.first_shift or at == self.first_shift + self.aliases[reference]:
                step = 0.02 * np.sqrt(covariance[k, k])
                jacobian[:, k] = (usual(self.parameters + step * (np.arange(len(self.free)) == at)) - centre) / step
        own = (free < _LAW.stop) | (free >= self.mixture.stop)
        changes = linalg.solve_triangular(np.linalg.cholesky(covariance[own][:, own]), covariance[own], lower=True)
        return np.vstack([centre, np.linalg.qr(changes @ jacobian.T, mode="r")])


def shares(parameters: Array) -> Array:
    """Each term's share of the error's variance. The normal one keeps a hundredth, which smooths any sharp edge."""
    return 0.99 * special.softmax(np.r_[0, parameters[_LAW]]) + 0.01 * np.eye(1, 1 + len(_LOGITS))[0]


def density(terms: Array, box: float) -> tuple[Array, Array]:
    """Points, and the density there of an error of sd 1 with these shares, rounded to a step of `box`."""
    return _GRID, _tables(terms, box)[0]


def _tables(terms: Array, box: float) -> Array:
    """On `_GRID`: the density, its slope, and its derivatives in the log sd and the logits."""
    exponent = _EXPONENTS @ terms
    spectrum = np.exp(exponent) * np.sinc(box * _FREQUENCIES / (2 * np.pi))
    by_sd = _FREQUENCIES * np.gradient(exponent, _FREQUENCIES)
    factors = np.vstack(
        [np.ones_like(exponent), 1j * _FREQUENCIES, by_sd, (_EXPONENTS[:, 1:].T - exponent) * terms[1:, None]]
    )
    tables = 32 * fft.fftshift(fft.irfft(factors * spectrum), axes=1)
    tables[:, (tables[0] < 1e-13) | (np.abs(_GRID) > 31.9)] = 0
    return tables


def _with_tails(tables: Array) -> Array:
    """The tables of the density, followed by those of the chance of a larger error and of a smaller one."""
    below = (np.cumsum(tables, axis=1) - tables / 2) / 32
    both = np.hstack([tables, below[:, -1:] - below, below])
    return both * (both[0] > 1e-13)


def _centres(z: Array, rows: Array, starts: Array, reach: float) -> Array:
    """Each row's mean, with readings far from the rest pulled in."""
    counts = np.bincount(rows)
    centres = np.add.reduceat(z, starts) / counts
    if counts.max() > 2:
        wild = np.flatnonzero((np.maximum.reduceat(np.abs(z - centres[rows]), starts) > reach) & (counts > 2))
        for row in wild[:500]:
            own = z[starts[row] : starts[row] + counts[row]]
            centres[row] = np.clip(own, *(np.median(own) + np.array([-reach, reach]))).mean()
    return centres


def _mixture(parameters: Array, x: Array, least: float) -> tuple[Array, Array]:
    """A mixture's density at x, over a faint Cauchy law, and its derivatives in the log weights, means and log sds."""
    logits, means, logs = parameters.reshape(3, -1, 1, 1)
    weights, variances = special.softmax(logits), np.exp(2 * logs) + least**2
    offsets = (x - means) / variances
    squares = offsets * (x - means)
    parts = np.exp(-0.5 * np.minimum(squares, 200)) * (weights / np.sqrt(2 * np.pi * variances))
    total = parts.sum(axis=0)
    scores = [parts - weights * total, parts * offsets, parts * (squares - 1) * (1 - least**2 / variances)]
    return total + 3e-5 / (1 + x**2), np.concatenate(scores)


def _start(readings: Readings, transform: BoxCox | None, aliases: Array, whole: Model | None) -> Model:
    """The model at rough moment estimates. A group's takes its scale, shifts, effects and prior from the `whole`."""
    rows, occasions, y, starts = readings.flat
    order, counts, n = np.argsort(y, kind="stable"), np.bincount(rows), readings.weights.sum()
    low, median, high = quantiles(y[order], readings.weights[rows[order]], [0.1, 0.5, 0.9])
    unit = (high - low) / 2.563 or float(np.std(y))
    peaks, power = 1 + int(n > 40) + int(n > 200), 1.0 if transform is None else transform.power
    none = np.zeros(0)
    shift = None if transform is None else transform.shift
    model = Model(median, unit, shift, peaks, aliases, np.zeros(len(aliases)), none, none, none, none)
    model, effects = replace(model, adjustment=readings.adjustment), np.zeros(len(readings.adjustment.names))
    if whole is not None:
        effects = whole.parameters[whole.effects]
        offsets = whole.offsets + whole.parameters[whole.first_shift :][whole.aliases]
        model = replace(model, median=whole.median, unit=whole.unit, offsets=offsets)
    z = model.forward(y, power)[0] - model.offsets[occasions]
    means, repeated = np.add.reduceat(z, starts) / counts, counts[rows] > 1
    repeated &= (readings.marks == 0)[rows, occasions]
    residuals = np.abs(z - means[rows])[repeated] / np.sqrt(1 - 1 / counts[rows][repeated])
    sd = (
        np.exp(whole.parameters[1])
        if whole is not None
        else np.minimum(residuals, np.quantile(residuals, 0.98)).mean() * 1.3
    )
    sd = max(sd, 0.1 * readings.step / model.unit, 1e-9)
    order = np.argsort(means, kind="stable")
    levels = (np.arange(peaks)[:, None] + [0.15, 0.5, 0.85]) / peaks
    lower, middle, upper = quantiles(means[order], readings.weights[order], levels).T
    noise = np.mean(sd**2 / counts)
    width = np.sqrt(max(((upper[-1] - lower[0]) / (2 * special.ndtri(levels[-1, -1]))) ** 2 - noise, noise / 5))
    centre = np.median(middle)
    middle = centre + (middle - centre) * width**2 / (width**2 + noise) * 0.8
    logs = np.log(np.clip((upper - lower) / 1.4, 0.3 * width, 0.9 * width))
    law = np.kron(np.ones((2, 2)), _BOTH_SIDES**2 * np.eye(len(SCALES))) + _ONE_SIDE**2 * np.eye(len(_LOGITS))
    mixture = np.repeat([1.0, 2.0 * width, 1.0], peaks) ** 2
    own = [power, np.log(sd), *(_LOGITS if whole is None else whole.parameters[_LAW])]
    start = np.r_[own, np.zeros(peaks), middle, logs, effects, np.zeros(aliases.max() + 1)]
    variances = (
        np.diag([_POWER_SD, 3.0 if whole is None else 0.4]) ** 2,
        law / (1 if whole is None else 4),
        np.diag(np.r_[mixture, np.ones(len(effects))]),
    )
    mean, free = np.r_[_POWER, start[1:]], np.arange(len(start)) > 0
    free[model.effects] = whole is None
    free[model.first_shift :] = whole is None and aliases.max() > 0
    return replace(
        model, mean=mean, precision=np.linalg.inv(linalg.block_diag(*variances)), free=free, parameters=start
    )


def estimate(readings: Readings, transform: BoxCox | None, aliases: Array, whole: Model | None = None) -> Model:
    """The fit on a given scale."""
    quick = readings.thinned(_QUICK_ROWS)
    model = _start(readings, transform, aliases, whole)
    model = replace(model, mean=np.r_[model.parameters[0], model.mean[1:]]).fitted(quick, 25)
    return model if quick is readings else model.fitted(readings, 3)


def estimate_with_power(readings: Readings, shift: float, aliases: Array) -> Model:
    """The fit with no transform, or on the Box–Cox scale with this shift, whichever has more evidence."""
    quick = readings.thinned(_QUICK_ROWS)
    model = _start(readings, BoxCox(0.3, shift), aliases, None)
    model = replace(model, free=np.r_[True, model.free[1:]]).fitted(quick, 25)
    assert model.information is not None
    plain = None
    if (1 - model.parameters[0]) ** 2 < 400 * np.linalg.inv(model.information)[0, 0]:
        plain = estimate(readings, None, aliases)
    model = model if quick is readings else model.fitted(readings, 3)
    if plain is not None and plain.log_evidence > model.log_evidence + _POWER_ODDS:
        return plain
    # The power is rounded and fitted anew, so that giving it as an option makes the same fit.
    final = estimate(readings, BoxCox(round(float(model.parameters[0]), 2), shift), aliases)
    return replace(final, free=np.r_[True, final.free[1:]])
