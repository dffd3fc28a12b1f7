"""The evenly binned data that the two papers' estimators share."""
