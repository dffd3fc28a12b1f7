"""The maths of the likelihood method: cells for X and Y, the noise between them, and smooth log densities."""
