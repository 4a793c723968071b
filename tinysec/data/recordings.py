"""SigMF, WAV and raw recordings of any length, as the rows that a stream takes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
lazy import soundfile

from tinysec.data import matching, sigmf
from tinysec.data.samples import RAW_FORMATS, Source, as_pairs
from tinysec.data.table import read_table
from tinysec.ir import Array, Model
from tinysec.ir.spectral import FULL_SCALE, PATCH_SAMPLES, PATCH_VALUES, counts
from tinysec.support.errors import TinysecError
from tinysec.support.progress import note

MAX_WHOLE_PATCHES = 10_000  # for the commands that hold all their rows in memory
_BATCH_PATCHES = 64
_MOST_CLIPPED = 0.01
_UNNAMED_RAW = ("", "iq", "raw", "bin", "dat")  # int16, as the C takes it
_WAV_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff")
_SNIFFED_BYTES = 16384
_USUAL_EXPONENTS = range(127 - 64, 127 + 24)


def open_source(path: Path, datatype: str | None = None) -> Source:
    """``datatype`` makes the file raw samples of that format, whatever its name."""
    suffix, meta = path.suffix.lower(), path.with_name(path.name + sigmf.META)
    if not path.exists() and meta.is_file():
        return sigmf.open_pair(meta)
    if not path.is_file():
        raise TinysecError(f"{path} is not a file. Name a SigMF, WAV or raw recording.")
    if datatype:
        return sigmf.open_raw(path, datatype)
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    if suffix == ".wav" or start.startswith(_WAV_MAGIC):
        return _wav(path)
    if suffix == sigmf.ARCHIVE:
        return sigmf.open_archive(path)
    if suffix in (sigmf.META, sigmf.DATA):
        return sigmf.open_pair(path if suffix == sigmf.META else path.with_suffix(sigmf.META))
    if suffix[1:] in RAW_FORMATS:
        return sigmf.open_raw(path, RAW_FORMATS[suffix[1:]])
    if suffix[1:] not in _UNNAMED_RAW or _looks_like_floats(start):
        raise TinysecError(
            f"Cannot tell what {path} holds. Give a SigMF or WAV recording, or name the format of "
            "raw samples with --format, such as ci16_le, cf32_le or cu8."
        )
    note(f"Reading {path.name} as interleaved int16 I and Q. --format names another format.")
    return sigmf.open_raw(path, "ci16_le")


def _looks_like_floats(data: bytes) -> bool:
    """Pairs of int16, read as float32, have exponents all over the range."""
    words = np.frombuffer(data, "<u4", len(data) // 4)
    exponents = np.unique(words[words << 1 != 0] >> 23 & 0xFF)
    return len(exponents) > 2 and bool(np.isin(exponents, _USUAL_EXPONENTS).all())


def _wav(path: Path) -> Source:
    """Two channels are I and Q; one is a real signal."""

    def unreadable(error: Exception) -> TinysecError:
        return TinysecError(f"Cannot read {path} as a WAV file ({error}). Save it again.")

    def read(first: int, size: int) -> Iterator[Array]:
        try:
            for block in soundfile.blocks(path, size, start=first, always_2d=True):
                yield as_pairs(block * FULL_SCALE)
        except soundfile.SoundFileError as error:
            raise unreadable(error) from error

    try:
        info = soundfile.info(path)
    except soundfile.SoundFileError as error:
        raise unreadable(error) from error
    if info.channels > 2:
        raise TinysecError(f"{path} has {info.channels} channels. Keep one, or two for I and Q.")
    return Source((path,), info.frames, read, float(info.samplerate))


@dataclass(frozen=True)
class Recording:
    """Patches lie back to back from sample ``skip``. Samples after the last whole one are left."""

    source: Source
    skip: int = 0
    gain_db: float = 0

    def __post_init__(self) -> None:
        if self.patches < 1:
            raise TinysecError(
                f"{self.name} has {max(self.source.samples - self.skip, 0):,} samples to read, and "
                f"one patch takes {PATCH_SAMPLES:,}. Give a longer recording."
            )
        rate = self.source.sample_rate
        if rate is not None and not 0 < rate < math.inf:
            raise TinysecError(f"{self.name} has the sample rate {rate}. Give a positive one.")

    @property
    def name(self) -> Path:
        return self.source.files[0]

    @property
    def patches(self) -> int:
        return (self.source.samples - self.skip) // PATCH_SAMPLES

    def batches(self, side: Array) -> Iterator[Array]:
        """float32 rows, a few at a time. ``side`` has a row for each patch."""
        blocks = self.source.read(self.skip, _BATCH_PATCHES * PATCH_SAMPLES)
        for start, block in zip(range(0, self.patches, _BATCH_PATCHES), blocks, strict=False):
            whole = len(block) // PATCH_SAMPLES
            samples = self._counts(block[: whole * PATCH_SAMPLES], start).reshape(-1, PATCH_VALUES)
            yield np.hstack([samples, side[start : start + whole]], dtype=np.float32)

    def _counts(self, block: Array, patch: int) -> Array:
        with np.errstate(all="ignore"):
            block = block * 10 ** (self.gain_db / 20)
        first = self.skip + patch * PATCH_SAMPLES
        if not (finite := np.isfinite(block)).all():
            raise TinysecError(
                f"Sample {first + finite.argmin() // 2:,} of {self.name} is not a number. Check "
                "its format, or cut that part out."
            )
        beyond = (abs(block) > FULL_SCALE + 1).reshape(-1, PATCH_VALUES).mean(axis=1)
        if (beyond > _MOST_CLIPPED).any():
            excess = math.ceil(20 * math.log10(abs(block).max() / FULL_SCALE))
            raise TinysecError(
                f"From sample {first + (beyond > _MOST_CLIPPED).argmax() * PATCH_SAMPLES:,}, "
                f"{self.name} goes {excess} dB beyond full scale (1.0 for floats), and would be "
                f"clipped. Lower it with --gain {self.gain_db - excess:g}."
            )
        return counts(block)

    def _covered(self, start: int, samples: int) -> slice:
        """The patches whose middle lies in that span."""
        ends = (at - self.skip - PATCH_SAMPLES // 2 for at in (start, start + samples))
        return slice(*(max(-(-at // PATCH_SAMPLES), 0) for at in ends))

    def truth(self, labels: Sequence[str]) -> Array | None:
        """Each patch's class by the annotations, or -1. None if they name no class."""
        named = [span for span in self.source.annotations if span.label is not None]
        classes = matching.class_indices(np.array([s.label for s in named], str), np.array(labels))
        truth = np.full(self.patches, -1, np.int16)
        for span, index in zip(named, classes, strict=True):
            if index >= 0:
                truth[self._covered(span.start, span.samples)] = index
        return truth if (truth >= 0).any() else None

    def side(self, model: Model, table: Path | None = None) -> Array:
        """Each patch's side features, from a table or else from the annotations."""
        width = model.n_features - PATCH_VALUES
        if table is not None:
            return self._side_table(table, width, model)
        side, given = np.zeros((self.patches, width), np.float32), np.zeros(self.patches, bool)
        for start, samples, _, values in self.source.annotations if width else ():
            if values is not None and len(values) == width:
                side[self._covered(start, samples)] = values
                given[self._covered(start, samples)] = True
        if width and not given.all():
            raise TinysecError(
                f"The model takes {width} side features, and {self.name} does not have them for "
                f"patch {given.argmin()}. Give `tinysec detect` a table with a row for each patch: "
                "--side FILE."
            )
        return side

    def _side_table(self, path: Path, width: int, model: Model) -> Array:
        if not width:
            raise TinysecError("The model takes no side features. Leave out --side.")
        table = read_table(path)
        side = table.matrix(matching.by_count(table, width, model.classes, None))
        if len(side) != self.patches:
            raise TinysecError(
                f"{path} has {len(side):,} rows, and {self.name} has {self.patches:,} patches. "
                "Give one row for each."
            )
        return side


def read_whole(path: Path, model: Model) -> tuple[Array, Array | None]:
    """A recording's rows, and their classes where it is annotated."""
    recording = Recording(open_source(path))
    if recording.patches > MAX_WHOLE_PATCHES:
        raise TinysecError(
            f"{path} has over {MAX_WHOLE_PATCHES:,} patches. Give a part of it here; "
            "`tinysec detect` takes any length."
        )
    rows, start = np.empty((recording.patches, model.n_features), np.float32), 0
    for batch in recording.batches(recording.side(model)):
        rows[start : start + len(batch)] = batch
        start += len(batch)
    return rows, recording.truth(model.labels)
