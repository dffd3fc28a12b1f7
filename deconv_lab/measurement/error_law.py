"""The estimated error law of one quantity's repeated readings, with the shifts between occasions and the scale.

On a Box–Cox scale, reading j of a row is its value, plus occasion j's shift and any covariates' effects, plus an error.
The likelihood of all a row's readings, Jacobian included, is integrated over the value, which for this end follows a
mixture of normal laws. So it does not matter that a reading was repeated because of what an earlier one showed. The
posterior mode is found by the method of Berndt, Hall, Hall and Hausman, which takes the information from the rows' own
scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy import fft, linalg, sparse, special

from deconv_lab._types import Array
from deconv_lab.data.histogram import quantiles
from deconv_lab.data.rows import Tally, hashed
from deconv_lab.measurement.adjustment import NO_ADJUSTMENT, Adjustment
from deconv_lab.measurement.laws.repeated import SCALES, exponents
from deconv_lab.measurement.standardisation import BoxCox
from deconv_lab.numerics.knots import midpoints
from deconv_lab.numerics.scoring import next_length

SCORES = np.linspace(-3, 3, 25)  # The normal scores of the quantiles whose doubt is worked out.
_GRID = (np.arange(2048) - 1024) / 32  # Errors, in their sd.
_FREQUENCIES = 2 * np.pi * fft.rfftfreq(2048, 1 / 32)
_EXPONENTS = exponents(_FREQUENCIES).conj()
_BY_SD = _FREQUENCIES[:, None] * np.gradient(_EXPONENTS, _FREQUENCIES, axis=0)  # Their derivatives in the log sd.
_CENTRED = 32 * (-1.0) ** np.arange(len(_FREQUENCIES))  # Times a spectrum, this gives a density on the grid.
_NODES = 2.6 * np.sinh(np.linspace(-1.8, 1.8, 19))[:, None]  # A row's value about its mean, in sds of that mean.
_SPACING = np.gradient(np.eye(len(_NODES), dtype=np.float32), axis=0)  # From nodes to their weights in an integral.
_SLIP = 1e-7  # The density of a reading that has nothing to do with its row, in robust sds of the readings.
_QUICK_ROWS = 1500  # The search runs on so many rows; the last steps take all that are given, in cells.
_LAST_STEPS = 8
_MEAN_CELL, _RESIDUAL_CELL = 0.25, 0.07  # Their widths, in robust sds of the readings and in sds of the error.

# The priors. The power: normal, against an atom at "no transform" with these log odds.
_POWER, _POWER_SD, _POWER_ODDS = 0.4, 0.5, -2.0
# Each Gamma term's log variance over the normal term's: its mean, the sd shared by the two sides, and a side's own.
_LOGITS, _BOTH_SIDES, _ONE_SIDE = np.tile([-2.0, -3.0, -5.0, -7.0], 2), 2.0, 1.5
# Shifts: normal, with an sd whose own prior has this scale, in sds of the error, and these degrees of freedom.
_SHIFT, _SHIFT_FREEDOM = 0.05, 0.5
_LAW = slice(2, 2 + len(_LOGITS))  # The parameters: the power, log sd, these, the mixture, effects and shifts.


@dataclass(frozen=True, eq=False)
class Readings:
    """Rows of repeated readings. To be thinned, they must be in the order of their means."""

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

    @cached_property
    def _adder(self) -> sparse.csr_array:
        rows, _, _, starts = self.flat
        return sparse.csr_array((np.ones(len(rows), np.float32), np.arange(len(rows)), np.r_[starts, len(rows)]))

    def by_row(self, terms: Array) -> Array:
        """Sums over each row's readings, which lie along the first axis."""
        return self._adder @ terms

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
        if abs(power) < 1e-7:
            return size * logs, size * logs**2 / 2, logs
        z = np.expm1(power * logs) / power
        return size * z, size * (logs * z + (logs - z) / power), logs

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

    def in_cells(self, readings: Readings) -> Readings:
        """Rows that are all but alike on this model's scale, each set as its mean with the weight of them all."""
        power, table, weights = self.parameters[0], readings.table, readings.weights
        z, present = self.forward(table, power)[0].T, ~np.isnan(table.T)
        means = np.nansum(z, axis=0) / present.sum(axis=0)
        marks, covariates = readings.marks.T, np.nan_to_num(readings.covariates).reshape(len(table), -1).T
        residuals = np.where(present, z - means, 0) / (_RESIDUAL_CELL * np.exp(self.parameters[1]))
        codes = np.vstack([means / _MEAN_CELL, residuals, covariates / _MEAN_CELL, present, marks])
        terms = np.vstack([np.ones(len(table)), np.where(present, z, 0), present, marks, covariates])
        sums = Tally.of(hashed(np.floor(codes.clip(-1e18, 1e18) + 0.4142)), terms * weights).sums
        z, present, marks, covariates = np.split(sums[1:] / sums[0], np.arange(1, 4) * len(z))
        return replace(
            readings,
            table=np.where(present > 0, self.backward(z, power), np.nan).T,
            weights=sums[0],
            marks=marks.T.round(),
            covariates=covariates.T.reshape(sums.shape[1], *readings.covariates.shape[1:]),
        )

    def scores(self, readings: Readings, parameters: Array) -> tuple[Array, Array]:
        """Each row's log likelihood, and its (rows, parameters) derivative.

        Arrays with an entry for each node of the integral are in single precision. They are (readings, nodes) or
        (nodes, rows), whichever makes their sums quick.
        """
        rows, occasions, y, starts = readings.flat
        power, sd, counts = parameters[0], np.exp(parameters[1]), np.bincount(rows)
        z, bend, logs = self.forward(y, power)
        z = z - (self.offsets + parameters[self.first_shift :][self.aliases])[occasions]
        covariates = readings.covariates[rows, occasions]
        z -= covariates @ parameters[self.effects]
        jacobian, weights = np.exp((power - 1) * logs), readings.weights[rows]
        box = readings.step / self.unit * np.sqrt(weights @ np.minimum(jacobian, 5) ** 2 / weights.sum())
        tables = _tables(shares(parameters), min(box / sd, 20))
        width = np.sqrt(sd**2 / counts + box**2 / 12 * (box > 2 * sd))
        centres, nodes = _centres(z, rows, starts, 4 * (sd + box)), _NODES * width
        marks = readings.marks[rows, occasions].astype(np.intp)
        read = marks == 0
        if not read.all():  # A limit has a tail chance in place of a density, and no Jacobian.
            tables, logs = _with_tails(tables), logs * read
            away = np.trunc(readings.by_row(marks) / counts)  # A row of limits may lie far beyond.
            nodes += away * (8 - width * _NODES[-1]).clip(0) * (away * _NODES / _NODES[-1]).clip(0) ** 2
        tables = tables.astype(np.float32)
        place = np.ascontiguousarray(nodes.T * (-32 / sd), np.float32).take(rows, axis=0)
        place += ((z - centres[rows]) * (32 / sd) + 1024).clip(-1e30, 1e30).astype(np.float32)[:, None]
        below = np.floor(place.clip(0, 2046.999, out=place))
        index, beyond = below.astype(np.intp), np.subtract(place, below, out=place)
        if not read.all():
            index += 2048 * (marks % 3)[:, None]
        total = np.diff(tables[0]).take(index, mode="clip") * beyond + tables[0].take(index, mode="clip")
        total += (_SLIP * sd / jacobian).clip(1e-30, 1e30).astype(np.float32)[:, None]
        prior, prior_scores = _mixture(parameters[self.mixture], centres + nodes, 0.3 * np.median(width))
        joint = np.log(prior) + np.log(_SPACING @ nodes.astype(np.float32))
        joint += readings.by_row(np.log(total)).T
        top = joint.max(axis=0)
        posterior = np.exp(np.maximum(joint - top, -30))
        mass = posterior.sum(axis=0)
        posterior /= mass
        likelihood = readings.by_row((power - 1) * logs - read * np.log(sd)) + top + np.log(mass)

        index += beyond > 0.5
        on_grid = np.ascontiguousarray(posterior.T).take(rows, axis=0) / total
        firsts = np.arange(0, index.size + 1, len(_NODES))
        shares_of_grid = sparse.csr_array((on_grid.ravel(), index.ravel(), firsts), (len(rows), tables.shape[1]))
        by_reading = shares_of_grid @ tables.T
        genuine, pull = by_reading[:, 0], by_reading[:, 1] / sd
        result, shifts = np.empty((len(counts), len(parameters))), len(parameters) - self.first_shift
        result[:, 0] = readings.by_row(pull * bend + genuine * logs)
        result[:, 1 : _LAW.stop] = readings.by_row(by_reading[:, 2:])
        result[:, self.mixture] = prior_scores(posterior).T
        result[:, self.effects] = readings.by_row(-pull[:, None] * covariates)
        places = rows * shifts + self.aliases[occasions]
        result[:, self.first_shift :] = np.bincount(places, -pull, len(counts) * shifts).reshape(-1, shifts)
        return likelihood, result

    def fitted(self, readings: Readings, steps: int, rival: float = -np.inf) -> "Model":
        """A fit that has no prospect of the `rival` log evidence is given up early."""
        theta, spread, weights, shifts = self.parameters, self.spread, readings.weights, slice(self.first_shift, None)
        likelihood, scores = self.scores(readings, theta)
        prior, length = linalg.block_diag(self.precision, np.eye(len(theta[shifts]))), 1.0
        mixed = np.isin(np.arange(len(theta)), range(_LAW.start, self.mixture.stop))
        for taken in range(steps + 1):
            np.fill_diagonal(prior[shifts, shifts], (spread * np.exp(theta[1])) ** -2)
            pull, free = prior @ (theta - self.mean), self.free.copy()
            information, gradient = (scores.T * weights) @ scores + prior, weights @ scores - pull
            free[0] &= theta[0] > 0 or gradient[0] > 0  # No power is below 0.
            # The rows' products understate the curvature in a mixture's parameters, by about the size of their score.
            curvature = information + np.diag(np.abs(gradient + pull) * mixed)
            inverse, step = np.linalg.inv(curvature[np.ix_(free, free)]), np.zeros(len(theta))
            step[free] = inverse @ gradient[free]
            objective, slope = weights @ likelihood - (theta - self.mean) @ pull / 2, gradient @ step
            if taken == steps or (taken > 1 and (slope < 0.06 or objective + 5 * slope + 12 < rival)):
                break
            length = min(length, 1 / max(abs(step[0]) / 0.4, abs(step[1]), np.abs(step[2:]).max() / 3, 1))
            for _ in range(4):
                trial = theta + length * step
                trial[0] = np.clip(trial[0], 0, 2)
                result = self.scores(readings, trial)
                gain = weights @ result[0] - (trial - self.mean) @ prior @ (trial - self.mean) / 2 - objective
                if gain > 0:
                    break
                length /= 3
            else:
                break
            theta, (likelihood, scores), length = trial, result, next_length(length, gain, slope)
            if count := int(free[shifts].sum()):  # MacKay's update of the shifts' prior sd.
                freedom = max(count - np.trace(inverse[-count:, -count:]) * prior[-1, -1], 0)
                squares = theta[shifts] @ theta[shifts] / np.exp(2 * theta[1])
                spread = np.sqrt((_SHIFT_FREEDOM * _SHIFT**2 + squares) / (_SHIFT_FREEDOM + freedom))
        own = np.ix_(self.free, self.free)
        evidence = objective + (np.linalg.slogdet(prior[own])[1] - np.linalg.slogdet(information[own])[1]) / 2
        return replace(self, parameters=theta, information=information, log_evidence=float(evidence), spread=spread)

    def errors(self, parameters: Array, count: float) -> tuple[Array, Array]:
        """Values and weights for one reading's error, as far out as `count` readings would show it."""
        values, weights = _errors(tuple(shares(parameters)), min(0.3 / count, 1e-3))
        return np.exp(parameters[1]) * values, weights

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

        @cache
        def latent(log_sd: float, *mixture: float) -> Array:
            weights, means, logs = np.reshape(mixture, (3, -1))
            sds = np.hypot(np.exp(logs), 0.2 * np.exp(log_sd))
            x = np.sort((means[:, None] + sds[:, None] * np.linspace(-4.5, 4.5, 181)).ravel())
            return np.interp(special.ndtr(SCORES), special.ndtr((x[:, None] - means) / sds) @ _softmax(weights), x)

        def usual(theta: Array) -> Array:
            z = latent(theta[1], *theta[self.mixture])
            z = z + self.offsets[reference] + theta[self.first_shift + self.aliases[reference]]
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
    return 0.99 * _softmax(np.append(0, parameters[_LAW])) + 0.01 * np.eye(1, 1 + len(_LOGITS))[0]


def _softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max())
    return odds / odds.sum()


def density(terms: Array, box: float) -> tuple[Array, Array]:
    """Points, and the density there of an error of sd 1 with these shares, rounded to a step of `box`."""
    return _GRID, _on_grid(np.ones((1, 1)), terms, box)[0]


@lru_cache(maxsize=16)
def _errors(terms: tuple[float, ...], rare: float) -> tuple[Array, Array]:
    """Values and weights for an error of sd 1 with these shares, without the tails that are more `rare`."""
    masses = density(np.array(terms), 0)[1].reshape(-1, 4) @ np.ones(4)
    running = np.cumsum(masses) / masses.sum()
    kept = masses * np.clip(np.minimum(running, 1 - running + masses / masses.sum()) / rare - 1, 0, 1)
    values, kept = midpoints(_GRID)[1::4][kept > 0], kept[kept > 0] / kept.sum()
    return values - values @ kept, kept


def _tables(terms: Array, box: float) -> Array:
    """On `_GRID`: the density, its slope, and its derivatives in the log sd and the logits."""
    exponent = _EXPONENTS @ terms
    factors = np.empty((len(terms) + 2, len(exponent)), complex)
    factors[0], factors[1], factors[2] = 1, 1j * _FREQUENCIES, _BY_SD @ terms
    factors[3:] = (_EXPONENTS[:, 1:].T - exponent) * terms[1:, None]
    return _on_grid(factors, terms, box)


def _on_grid(factors: Array, terms: Array, box: float) -> Array:
    """The inverse Fourier transform of the error's spectrum times each row of `factors`, the first of which is 1."""
    rounding = np.sinc(box * _FREQUENCIES / (2 * np.pi)) if box else 1
    tables = fft.irfft(factors * (np.exp(_EXPONENTS @ terms) * _CENTRED * rounding))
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


def _mixture(parameters: Array, x: Array, least: float) -> tuple[Array, Callable[[Array], Array]]:
    """A mixture's density at (nodes, rows) points, over a faint Cauchy law.

    Also a function from weights on the nodes to the mean derivative of its log in the log weights, means and log sds.
    """
    logits, means, logs = parameters.reshape(3, -1, 1)
    weights, sds = _softmax(logits), np.hypot(np.exp(logs), least)
    x = x.clip(-1e15, 1e15).astype(np.float32)
    centres, rates, heights = np.array([means, 1 / sds, weights / sds / np.sqrt(2 * np.pi)], np.float32)[..., None]
    offsets = ((x - centres) * rates).clip(-9, 9)
    squares = offsets * offsets
    parts = np.exp(-0.5 * squares) * heights
    total = parts.sum(axis=0) + 3e-5 / (1 + x * x)

    def scores(posterior: Array) -> Array:
        own = parts * (posterior / total)
        mass, first, second = own.sum(axis=1), *(np.einsum("kqn,kqn->kn", own, each) for each in (offsets, squares))
        return np.vstack([mass - weights * mass.sum(axis=0), first / sds, (second - mass) * (1 - (least / sds) ** 2)])

    return total, scores


def _start(readings: Readings, transform: BoxCox | None, aliases: Array, whole: Model | None) -> Model:
    """The model at rough moment estimates. A group's takes its scale, shifts, effects and prior from the `whole`."""
    rows, occasions, y, starts = readings.flat
    order, counts, n = np.argsort(y), np.bincount(rows), readings.weights.sum()
    low, median, high = quantiles(y[order], readings.weights[rows[order]], [0.1, 0.5, 0.9])
    unit = (high - low) / 2.563 or float(np.std(y))
    peaks, power = 1 + int(n > 40) + int(n > 200) + int(n > 3000), 1.0 if transform is None else transform.power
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


def _searched(
    readings: Readings, quick: Readings, transform: BoxCox | None, aliases: Array, whole: Model | None, rival: float
) -> Model:
    """The fit on a given scale to the `quick` sample of the readings."""
    model = _start(readings, transform, aliases, whole)
    return replace(model, mean=np.r_[model.parameters[0], model.mean[1:]]).fitted(quick, 25, rival)


def _finished(model: Model, readings: Readings, quick: Readings) -> Model:
    return model if quick is readings else model.fitted(model.in_cells(readings), _LAST_STEPS)


def estimate(readings: Readings, transform: BoxCox | None, aliases: Array, whole: Model | None = None) -> Model:
    """The fit on a given scale."""
    quick = readings.thinned(_QUICK_ROWS)
    return _finished(_searched(readings, quick, transform, aliases, whole, -np.inf), readings, quick)


def _beats(plain: Model, transformed: Model) -> bool:
    return plain.log_evidence > transformed.log_evidence + _POWER_ODDS


def estimate_with_power(readings: Readings, shift: float, aliases: Array) -> Model:
    """The fit with no transform, or on the Box–Cox scale with this shift, whichever has more evidence."""
    quick = readings.thinned(_QUICK_ROWS)
    model = _start(readings, BoxCox(0.3, shift), aliases, None)
    model = replace(model, free=np.r_[True, model.free[1:]]).fitted(quick, 25)
    assert model.information is not None
    plain = None
    if (1 - model.parameters[0]) ** 2 < 400 * np.linalg.inv(model.information)[0, 0]:
        plain = _searched(readings, quick, None, aliases, None, model.log_evidence)
    if plain and _beats(plain, model):
        if quick is not readings:  # Evidence can be compared only on the same cells, which are the leader's.
            cells = plain.in_cells(readings)
            plain = plain.fitted(cells, _LAST_STEPS)
            model = model.fitted(cells, _LAST_STEPS, plain.log_evidence - _POWER_ODDS)
        if _beats(plain, model):
            return plain
    elif quick is not readings:
        cells = model.in_cells(readings)
        model = model.fitted(cells, _LAST_STEPS)
        if plain and _beats(plain.fitted(cells, _LAST_STEPS, model.log_evidence), model):
            return _finished(plain, readings, quick)
    # The power is rounded and fitted anew, so that giving it as an option makes the same fit.
    final = estimate(readings, BoxCox(round(float(model.parameters[0]), 2), shift), aliases)
    return replace(final, free=np.r_[True, final.free[1:]])
