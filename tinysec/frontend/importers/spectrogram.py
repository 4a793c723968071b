"""Our own transformers of IQ samples and patches."""

from tinysec.estimators.spectrogram import Context, SpectralSummary, Spectrogram
from tinysec.frontend.importers.step import Part, Step
from tinysec.ir.spectral import PATCH_SIZE


def import_spectrogram(estimator: Spectrogram, step: Step) -> Part:
    op = estimator.op()
    return Part((op,), PATCH_SIZE + op.side)


def import_summary(estimator: SpectralSummary, step: Step) -> Part:
    return Part((estimator.op(),), len(estimator.get_feature_names_out()))


def import_context(estimator: Context, step: Step) -> Part:
    op = estimator.op()
    return Part((op,), step.width + len(op.scales) * len(op.columns))
