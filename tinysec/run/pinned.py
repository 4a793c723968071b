"""C sources from a package, pinned by hash and kept in the user's cache. None of it is run here."""

import io
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from tinysec.support import progress
from tinysec.support.assets import cache_dir, publish
from tinysec.support.errors import TinysecError
lazy from tinysec.run.download import download


@dataclass(frozen=True)
class Pinned:
    title: str
    project: str  # its name in a package index
    filename: str
    sha256: str
    folder: str  # within the archive, with a closing slash
    remedy: str

    @property
    def path(self) -> Path:
        return cache_dir(self.title.lower()) / self.sha256[:12]

    def tree(self) -> Path:
        """The folder, downloaded on first use."""
        if not self.path.is_dir():
            with (
                progress.working(f"Downloading the {self.title} sources"),
                tempfile.TemporaryDirectory(dir=self.path.parent) as scratch,
            ):
                publish(self._unpack(Path(scratch)), self.path)
        return self.path

    def _unpack(self, destination: Path) -> Path:
        try:
            archive = io.BytesIO(download(self.project, self.filename, self.sha256))
        except TinysecError as error:
            raise TinysecError(
                f"Cannot download the {self.title} sources ({error}). {self.remedy}"
            ) from error
        if self.filename.endswith(".whl"):
            with zipfile.ZipFile(archive) as wheel:
                wanted = [name for name in wheel.namelist() if name.startswith(self.folder)]
                wheel.extractall(destination, wanted)
        else:
            with tarfile.open(fileobj=archive) as tar:
                members = [member for member in tar if member.name.startswith(self.folder)]
                tar.extractall(destination, members, filter="data")
        return destination / self.folder
