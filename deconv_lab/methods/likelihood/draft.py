"""A fit carried over to another size of noise, in a small part of the time that fitting it anew takes."""

from dataclasses import replace

from deconv_lab._types import Array
from deconv_lab.measurement.model import Measurement
from deconv_lab.methods.likelihood.fitting import Problem, matrix

_STEPS = 40


def masses(problem: Problem, model: Measurement) -> Array:
    """Masses that give under `model` about the readings that the problem's fit gives under its own, by EM steps."""
    data, grid, result = problem.data, problem.grid, problem.average.masses
    chances = replace(data, given=matrix(model, grid.edges, grid.place, problem.cells)).at(data.values).matrix
    target, seen = data.matrix @ result, chances.sum(axis=0)
    for _ in range(_STEPS):
        result = result * ((target / (chances @ result)) @ chances / seen)
    return result / result.sum()
