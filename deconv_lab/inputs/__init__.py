"""From what users pass to a binned `Sample`: tables, weights, noise and transforms."""
