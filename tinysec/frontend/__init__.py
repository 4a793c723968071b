"""Model files, and fitted estimators to the float graph."""
