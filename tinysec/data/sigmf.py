"""SigMF recordings: a metadata file beside its data, or both in an archive."""

import json
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tinysec.data.samples import Annotation, Datatype, Source
from tinysec.support.errors import TinysecError

META, DATA, ARCHIVE = ".sigmf-meta", ".sigmf-data", ".sigmf"
MAX_METADATA_BYTES = 256 << 20
_MAJOR_VERSION = 1  # of SigMF, and of our own extension
_MOST_MEMBERS = 1000

# Takes the name that the metadata gives the data, if any. Gives a file, an offset and a size.
_Locate = Callable[[str | None], tuple[Path, int, int]]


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
            # macOS adds a hidden twin of each file.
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
        document = json.loads(text)
        fields = document["global"]
        _check_supported(meta, fields)
        datatype = Datatype.parse(fields["core:datatype"])
        data, offset, size = locate(fields.get("core:dataset"))
        header, *later = [
            int(c.get("core:header_bytes", 0)) for c in document.get("captures") or [{}]
        ]
        if any(later):
            raise TinysecError(f"{meta} has headers between its captures. Strip them first.")
        samples = datatype.count(size - header - int(fields.get("core:trailing_bytes", 0)), data)
        rate, first = fields.get("core:sample_rate"), int(fields.get("core:offset", 0))
        return Source(
            files=(meta, data),
            samples=samples,
            read=datatype.reader(data, offset + header, samples),
            sample_rate=None if rate is None else float(rate),
            annotations=tuple(
                _annotation(a, first, samples) for a in document.get("annotations", ())
            ),
        )
    except KeyError as error:
        raise TinysecError(f"{meta} lacks {error}, which SigMF requires. Add it.") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise TinysecError(f"{meta} is not SigMF metadata: {error}. Correct it.") from error


def _check_supported(meta: Path, fields: dict[str, Any]) -> None:
    ours = [e["version"] for e in fields.get("core:extensions", ()) if e.get("name") == "tinysec"]
    for version in (fields.get("core:version", 1), *ours):
        if int(str(version).lstrip("v").partition(".")[0]) > _MAJOR_VERSION:
            raise TinysecError(f"{meta} has the newer format {version}. Upgrade tinysec.")
    if (channels := int(fields.get("core:num_channels", 1))) != 1:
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
