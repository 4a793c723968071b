"""Check the user's data against the model, and an export against the user's own estimator."""
