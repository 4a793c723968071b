"""detector.json: a method and its calibration."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tinysec.estimators.detector_baseline import Baseline
from tinysec.estimators.detector_methods import Detector, Paper, Robust
from tinysec.support.errors import TinysecError
from tinysec.support.files import replacing

FORMAT = "tinysec-detector"
VERSION = 1
MAX_BYTES = 1 << 20
_REMEDY = "Make one with `tinysec detector calibrate`."


def to_dict(detector: Detector) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "method": detector.method, **asdict(detector)}


def from_dict(stored: Any) -> Detector:
    if not isinstance(stored, dict) or "method" not in stored or "version" not in stored:
        raise TinysecError(f"This is not a tinysec detector. {_REMEDY}")
    if stored["version"] != VERSION:
        raise TinysecError(
            f"This detector has format version {stored['version']!r}, and this tinysec reads "
            f"version {VERSION}. Upgrade tinysec, or calibrate again."
        )
    settings = {k: v for k, v in stored.items() if k not in ("format", "version", "method")}
    try:
        if stored["method"] == Paper.method:
            return Paper(**settings)
        if stored["method"] == Robust.method:
            baselines = {k: Baseline(**v) for k, v in settings.pop("baselines").items()}
            return Robust(baselines, **settings)
    except (TypeError, KeyError, AttributeError) as error:
        raise TinysecError(
            f"This detector has a missing or unknown entry ({error}). {_REMEDY}"
        ) from error
    raise TinysecError(f"This detector has the unknown method {stored['method']!r}. {_REMEDY}")


def write(path: Path, detector: Detector, inputs: Iterable[Path] = ()) -> None:
    text = json.dumps(to_dict(detector), indent=2, default=lambda number: number.item())
    with replacing(path, inputs) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def loads(text: str | bytes) -> Detector:
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TinysecError(f"This is not a detector's JSON ({error}). {_REMEDY}") from error
    return from_dict(stored)


def read(path: Path) -> Detector:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TinysecError(f"This is not a detector: it is larger than 1 MiB. {_REMEDY}")
        return loads(path.read_bytes())
    except TinysecError as error:
        raise TinysecError(f"{path}: {error}") from error
