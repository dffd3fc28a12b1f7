# Each field's own tool. Rscript peers.R JOB FOLDER reads each N.csv there, and writes N.out: the
# fitted CDF, or a regression's coefficients.
arguments <- commandArgs(trailingOnly = TRUE)

masses <- function(fit) data.frame(x = fit$stats[, "theta"], cdf = fit$stats[, "G"])
slopes <- function(table) data.frame(estimate = table[-1, 1], se = table[-1, 2])

peers <- list(
  effects = function(rows) {
    prior <- suppressWarnings(ashr::ash(rows$y, rows$se, mixcompdist = "halfuniform", prior = "uniform"))$fitted_g
    x <- sort(unique(c(prior$a, prior$b, -1e-9)))
    below <- function(at) sum(prior$pi * ifelse(at >= prior$b, 1, pmax(at - prior$a, 0) / (prior$b - prior$a + 1e-300)))
    data.frame(x = x, cdf = sapply(x, below))
  },
  studies = function(rows) {
    fit <- metafor::rma(rows$y, sei = rows$se, control = list(maxiter = 1000, stepadj = 0.5))
    cdf <- pnorm(seq(-6, 6, 0.01))
    data.frame(x = qnorm(cdf, fit$b[1], sqrt(fit$tau2) + 1e-9), cdf = cdf)
  },
  metafor = function(rows) {
    control <- list(maxiter = 1000, stepadj = 0.5)
    slopes(coef(summary(metafor::rma(mean, sei = se, mods = ~ dose + blind, data = rows, control = control))))
  },
  lme4 = function(rows) {
    long <- rbind(transform(rows, y = first), transform(rows, y = second))
    slopes(coef(summary(lme4::lmer(y ~ dose + blind + (1 | subject), long))))
  },
  binomial = function(rows) {
    masses(deconvolveR::deconv(seq(0.005, 0.995, 0.01), cbind(rows$trials, rows$y), family = "Binomial", c0 = 1))
  },
  poisson = function(rows) {
    grid <- seq(0.1, max(rows$y), length.out = 60)
    counts <- tabulate(rows$y + 1, max(rows$y) + 1)
    masses(deconvolveR::deconv(grid, y = counts, n = length(counts), family = "Poisson", ignoreZero = FALSE, c0 = 1))
  }
)

for (file in Sys.glob(file.path(arguments[2], "*.csv"))) {
  write.csv(peers[[arguments[1]]](read.csv(file)), sub("csv$", "out", file), row.names = FALSE)
}
