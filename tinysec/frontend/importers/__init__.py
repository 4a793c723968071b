"""Fitted estimators to the floating-point IR. Only this package knows their internals."""

from tinysec.frontend.importers.containers import one_estimator
from tinysec.frontend.importers.model import import_model

__all__ = ["import_model", "one_estimator"]
