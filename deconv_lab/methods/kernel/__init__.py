"""The deconvolution kernel estimator of the CDF, its bandwidth rule and its projection."""
