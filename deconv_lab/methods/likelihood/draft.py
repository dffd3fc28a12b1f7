"""A fit carried over to another size of noise, in a small part of the time that fitting it anew takes."""

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.likelihood import dependence
from deconv_lab.methods.likelihood.fitting import Problem, matrix

_STEPS = (40, 300)  # The fewest and the most;
_WORK = 5e6  # between them, their number times the size of the matrix.


def serves(problem: Problem) -> bool:
    """A draft keeps the errors' dependence on X, which a refit would change. In one column that is worth the wait."""
    if problem.model.dimension > 1 or problem.joint is None:
        return True
    return dependence.strength(problem.data, problem.joint)[0] < dependence.PLAIN


def masses(problem: Problem, factor: float) -> Array:
    """Masses that give, with the noise times `factor`, about the readings that the problem's fit gives: by EM steps."""
    data, grid, result = problem.data, problem.grid, problem.average.masses
    target, chances = data.matrix @ result, data.model.chances(data.values)[data.classes]
    chances *= matrix(problem.model.scaled(factor), grid.edges, grid.place, problem.cells)
    seen = chances.sum(axis=0)
    for _ in range(int(np.clip(_WORK / chances.size, *_STEPS))):
        result = result * ((target / (chances @ result)) @ chances / seen)
    return result / result.sum()
