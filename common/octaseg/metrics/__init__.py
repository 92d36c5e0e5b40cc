"""Metrics that compare masks with labels or with each other. An undefined metric is NaN."""
