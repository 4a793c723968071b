"""Compile scikit-learn models to fixed-point C for the Cortex-M7."""

# Lazy, so that the command line starts without numpy.
lazy from tinysec.api import Compiled, compile, load
lazy from tinysec.estimators.detector import AdaptiveThreshold
lazy from tinysec.estimators.spectrogram import Context, SpectralSummary, Spectrogram
lazy from tinysec.estimators.traffic import TrafficFeatures
lazy from tinysec.ir.pilots import estimate_link
lazy from tinysec.support.errors import TinysecError

__version__ = "0.2.0"
__all__ = [
    "AdaptiveThreshold",
    "Compiled",
    "Context",
    "SpectralSummary",
    "Spectrogram",
    "TinysecError",
    "TrafficFeatures",
    "compile",
    "estimate_link",
    "load",
]
