"""Write output whole or not at all, and never over a file that is not ours."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tinysec.support.errors import TinysecError, listed
from tinysec.support.progress import note

LEDGER = ".tinysec-files.json"
_LEDGER_VERSION = 2

type _Hashes = dict[str, str | None]  # by relative name; None where an older ledger had none


def refuse_inputs(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.exists() and any(p and p.exists() and output.samefile(p) for p in inputs):
        raise TinysecError(f"{output} is also an input. Choose another output path.")


@contextmanager
def replacing(path: Path, inputs: Iterable[Path | None] = ()) -> Iterator[Path]:
    """Yield a scratch path, which becomes ``path`` if the block succeeds."""
    refuse_inputs(path, inputs)
    if path.is_dir():
        raise TinysecError(f"{path} is a folder. Name a file to write.")
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise TinysecError(f"{path} is not a regular file. Name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tinysec-") as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(target)


@dataclass(frozen=True)
class OutputFolder:
    """A folder in which one kind of output replaces its earlier files, and no others.

    A ledger in the folder has each file's hash, by kind, so that several kinds can share it.
    """

    path: Path
    kind: str  # such as "export"
    inputs: Sequence[Path | None] = ()
    force: bool = False  # replace edited files, and another model's
    named_file: str | None = None  # the file that bears the model's name, if there is a model

    def check(self, names: Iterable[str] = ()) -> None:
        """Refuse now, before long work, what ``write`` would refuse for files with these names."""
        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not nearest.is_dir():
            raise TinysecError(f"{nearest} is a file. Name a folder to write to.")
        earlier = self._ledger().get(self.kind, {})
        for name in sorted({*names, *earlier}):
            path = self.path / name
            refuse_inputs(path, self.inputs)
            if os.path.lexists(path) and (name not in earlier or not path.is_file()):
                raise TinysecError(
                    f"{path} exists, and no earlier {self.kind} wrote it. "
                    "Move it or choose another folder."
                )
        if not self.force:
            self._refuse_losses(self._present(earlier))

    def write(self, files: Mapping[str, str | bytes]) -> list[Path]:
        """``files`` maps relative names to contents."""
        self.check(files)
        contents = {k: v.encode() if isinstance(v, str) else v for k, v in files.items()}
        hashes: _Hashes = {name: _hash(content) for name, content in contents.items()}
        ledger = self._ledger()
        earlier = self._present(ledger.get(self.kind, {}))
        # Without a hash, any of these may hold edits.
        unknown = [n for n, h in earlier.items() if not h and self._hash_of(n) != hashes.get(n)]
        backup = next(p for i in count(1) if not os.path.lexists(p := self.path / f"backup-{i}"))
        # The suffix keeps them out of builds that take every *.c.
        kept = {f"{backup.name}/{name}.bak": (self.path / name).read_bytes() for name in unknown}
        stored = {"version": _LEDGER_VERSION, "files": {**ledger, self.kind: hashes}}
        contents[LEDGER] = (json.dumps(stored, indent=1, sort_keys=True) + "\n").encode()
        _swap_in(self.path, kept | contents, earlier)
        if kept:
            note(
                f"An older tinysec wrote {self.path}, and edits to its files cannot be told. "
                f"There is a backup of those that were replaced in {backup}."
            )
        return [self.path / name for name in files]

    def _refuse_losses(self, earlier: _Hashes) -> None:
        remedy = "choose another folder, or give --force (force=True in Python)"
        if earlier and self.named_file and self.named_file not in self._ledger()[self.kind]:
            raise TinysecError(
                f"{self.path} holds another model's {self.kind}: {listed(sorted(earlier))}. "
                f"Use that model's name, {remedy} to replace it."
            )
        if edited := [name for name, was in earlier.items() if was and was != self._hash_of(name)]:
            raise TinysecError(
                f"Edited since the last {self.kind} to {self.path}: {listed(sorted(edited))}. "
                f"Move your edits to other files, {remedy} to discard them."
            )

    def _present(self, hashes: _Hashes) -> _Hashes:
        return {name: was for name, was in hashes.items() if (self.path / name).exists()}

    def _hash_of(self, name: str) -> str:
        return _hash((self.path / name).read_bytes())

    def _ledger(self) -> dict[str, _Hashes]:
        ledger = self.path / LEDGER
        if not ledger.exists():
            return {}
        try:
            stored = json.loads(ledger.read_bytes())
            if stored["version"] > _LEDGER_VERSION:
                raise TinysecError(
                    f"A newer tinysec wrote {self.path}. Upgrade, or choose another folder."
                )
            kinds = stored["files"]
            if stored["version"] == 1:  # names only
                kinds = {kind: dict.fromkeys(names) for kind, names in kinds.items()}
            inside = self.path.resolve()
            return {
                kind: {n: h for n, h in hashes.items() if inside in (inside / n).resolve().parents}
                for kind, hashes in kinds.items()
            }
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise TinysecError(
                f"{ledger} is damaged. Restore it, or choose another folder."
            ) from error


def _hash(content: bytes) -> str:
    """The same for any line endings, which Git and editors change unasked."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")).hexdigest()


def _swap_in(folder: Path, contents: Mapping[str, bytes], earlier: Iterable[str]) -> None:
    """Write everything aside, then rename; undo the renames if one fails."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".tinysec-") as scratch:
        outgoing = [name for name in (*earlier, LEDGER) if (folder / name).exists()]
        moves = [(folder / name, Path(scratch, f"old{i}")) for i, name in enumerate(outgoing)]
        for i, (name, content) in enumerate(contents.items()):
            staged = Path(scratch, f"new{i}")
            staged.write_bytes(content)
            moves.append((staged, folder / name))
        done = []
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                done.append((source, target))  # first, as a signal may come right after the rename
                source.replace(target)
        except BaseException:
            for source, target in reversed(done):
                if not os.path.lexists(source):
                    target.replace(source)
            raise
