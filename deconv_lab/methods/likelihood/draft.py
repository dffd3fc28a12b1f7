"""A fit carried over to another size of noise, in a small part of the time that fitting it anew takes."""

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.likelihood.fitting import Problem, matrix

_STEPS = (40, 300)  # The fewest and the most;
_WORK = 5e6  # between them, their number times the size of the matrix.


def masses(problem: Problem, fitted: Array, factor: float) -> Array:
    """Masses that give, with the noise times `factor`, about the readings that the `fitted` ones give: by EM steps.

    Where the errors plainly depend on X, a refit would change that dependence, so each class of them is carried over
    by itself.
    """
    data, grid = problem.data, problem.grid
    target, chances = data.matrix @ fitted, data.model.chances(data.values)
    scaled = matrix(problem.model.scaled(factor), grid.edges, grid.place, problem.cells)
    if not problem.plainly_dependent:
        scaled *= chances[data.classes]
        result = _carried(fitted, scaled, target, int(np.clip(_WORK / scaled.size, *_STEPS)))
    else:
        members = ((chances[label], data.classes == label) for label in np.unique(data.classes))
        result = np.sum([_carried(fitted * each, scaled[own], target[own], _STEPS[0]) for each, own in members], axis=0)
    return result / result.sum()


def _carried(masses: Array, chances: Array, target: Array, steps: int) -> Array:
    seen = chances.sum(axis=0)
    for _ in range(steps):
        masses = masses * ((target / (chances @ masses)) @ chances / seen)
    return masses
