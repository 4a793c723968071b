"""The transformer of command and telemetry records."""

from tinysec.estimators.traffic import TrafficFeatures
from tinysec.frontend.importers.step import Part, Step


def import_traffic(estimator: TrafficFeatures, step: Step) -> Part:
    return Part((estimator.op(),), len(estimator.get_feature_names_out()))
