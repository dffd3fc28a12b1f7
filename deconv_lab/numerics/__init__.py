"""Grids, Fourier sums, splines and Fisher scoring, which know nothing of measurements."""
