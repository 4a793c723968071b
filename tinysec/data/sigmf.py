"""SigMF recordings and raw samples, read by the sigmf library.

The files are found here. The library's own ``fromfile`` follows any path in the metadata, and takes
an archive's members by their suffix alone, whichever recording they belong to.
"""

import re
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from sigmf import SigMFFile

from tinysec.data.samples import Annotation, Source, as_pairs
from tinysec.ir import Array
from tinysec.ir.spectral import FULL_SCALE
from tinysec.support.errors import TinysecError

META, DATA, ARCHIVE = ".sigmf-meta", ".sigmf-data", ".sigmf"
MAX_METADATA_BYTES = 256 << 20
_MAJOR_VERSION = 1  # of SigMF, and of our own extension
_MOST_MEMBERS = 1000

# Takes the name that the metadata gives the data, if any. Gives a file, an offset and a size.
_Locate = Callable[[str | None], tuple[Path, int, int]]


def open_raw(path: Path, datatype: str) -> Source:
    return _samples(path, datatype, 0, path.stat().st_size)


def open_pair(meta: Path) -> Source:
    if not meta.is_file():
        raise TinysecError(
            f"{meta} is missing. Put it beside the data, or name the data's format with --format."
        )

    def locate(name: str | None) -> tuple[Path, int, int]:
        data = meta.with_name(Path(name).name) if name else meta.with_suffix(DATA)
        if not data.is_file():
            raise TinysecError(f"{data} is missing. Put it beside {meta.name}.")
        return data, 0, data.stat().st_size

    _check_size(meta, meta.stat().st_size)
    return _source(meta, meta.read_bytes(), locate)


def open_archive(path: Path) -> Source:
    """The data is read in place; nothing is unpacked."""
    try:
        with tarfile.open(path, "r:") as archive:
            listed = (member for member, _ in zip(archive, range(_MOST_MEMBERS), strict=False))
            members = {member.name: member for member in listed if member.isfile()}
            # macOS adds a hidden file beside each one.
            names = [n for n in members if n.endswith(META) and not Path(n).name.startswith("._")]
            data = members.get(names[0].removesuffix(META) + DATA) if len(names) == 1 else None
            if data is None:
                raise TinysecError(
                    f"{path} has no recording, or several. Unpack it, and name a {META} file."
                )
            _check_size(path, members[names[0]].size)
            text = archive.extractfile(names[0]).read()  # type: ignore[union-attr]
    except tarfile.TarError as error:
        raise TinysecError(
            f"{path} is not a whole, uncompressed SigMF archive. Unpack it, and name a {META} file."
        ) from error
    return _source(path, text, lambda _name: (path, data.offset_data, data.size))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_METADATA_BYTES:
        raise TinysecError(
            f"{path} has over {MAX_METADATA_BYTES >> 20} MiB of metadata. Split the recording."
        )


def _source(meta: Path, text: bytes, locate: _Locate) -> Source:
    try:
        recording = SigMFFile(metadata=text)
        fields = recording.get_global_info()
        _check_supported(meta, recording)
        data, offset, size = locate(fields.get("core:dataset"))
        header, *later = [
            int(c.get("core:header_bytes", 0)) for c in recording.get_captures() or [{}]
        ]
        if any(later):
            raise TinysecError(f"{meta} has headers between its captures. Strip them first.")
        trailer = int(fields.get("core:trailing_bytes", 0))
        if min(header, trailer) < 0:
            raise ValueError("it has a negative count of bytes")
        source = _samples(data, fields["core:datatype"], offset + header, size - header - trailer)
        rate, first = fields.get("core:sample_rate"), int(recording.offset)
        return replace(
            source,
            files=(meta, data),
            sample_rate=None if rate is None else float(rate),
            annotations=tuple(
                _annotation(a, first, source.samples) for a in recording.get_annotations()
            ),
        )
    except KeyError as error:
        raise TinysecError(f"{meta} lacks {error}, which SigMF requires. Add it.") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise TinysecError(f"{meta} is not SigMF metadata: {error}. Correct it.") from error


def _check_supported(meta: Path, recording: Any) -> None:
    extensions = recording.get_global_field("core:extensions", ())
    ours = [e["version"] for e in extensions if e.get("name") == "tinysec"]
    for version in (recording.declared_version or 1, *ours):
        if int(str(version).lstrip("v").partition(".")[0]) > _MAJOR_VERSION:
            raise TinysecError(f"{meta} has the newer format {version}. Upgrade tinysec.")
    if (channels := int(recording.num_channels)) != 1:
        raise TinysecError(f"{meta} has {channels} channels. Save each as a recording of its own.")


def _annotation(fields: dict[str, Any], first: int, samples: int) -> Annotation:
    start = int(fields["core:sample_start"]) - first
    label, side = fields.get("core:label"), fields.get("tinysec:side")
    return Annotation(
        start,
        int(fields.get("core:sample_count", samples - start)),
        None if label is None else str(label),
        None if side is None else tuple(map(float, side)),
    )


def _samples(path: Path, datatype: str, offset: int, size: int) -> Source:
    """Each format's full scale becomes that of int16."""
    match = re.fullmatch(r"([cr])(f32|f64|[ius](?:8|16|32))(_le|_be)?", datatype.strip().lower())
    if not match:
        raise TinysecError(
            f"Unknown sample format {datatype!r}. Name one as SigMF does, such as ci16_le, "
            "cf32_le, cu8 or ri16_be."
        )
    if size < 0:
        raise TinysecError(f"{path} is shorter than its metadata says. Copy it again.")
    standard = f"{match[1]}{match[2].replace('s', 'i')}{match[3] or '_le'}"
    dataset = SigMFFile(global_info={"core:datatype": standard})
    samples, excess = divmod(size, dataset.get_sample_size())  # a capture may stop within a sample
    # An unsigned converter's zero lies between its two middle codes, not at the upper one.
    bias = 2.0 ** -int(match[2][1:]) if match[2][0] == "u" else 0

    def read(first: int, count: int) -> Iterator[Array]:
        dataset.set_data_file(path, skip_checksum=True, offset=offset, size_bytes=size - excess)
        for start in range(first, samples, count):
            wanted = min(count, samples - start)
            with np.errstate(all="ignore"):
                block = dataset.read_samples(start, wanted)
                if len(block) < wanted:
                    raise TinysecError(f"{path} ends early. Copy it again.")
                values = (block.view(np.float32).astype(np.float64) + bias) * FULL_SCALE
            yield as_pairs(values.reshape(wanted, -1))

    return Source((path,), samples, read)
