"""Arm's CMSIS-DSP sources, from Arm's own source package."""

from tinysec.run.pinned import Pinned

SOURCES = Pinned(
    title="CMSIS-DSP",
    project="cmsisdsp",
    filename="cmsisdsp-1.10.3.tar.gz",
    sha256="307d32298faa7c58db912851027fce35f886fec7eb1a27c4b309ce1a97f47519",
    folder="cmsisdsp-1.10.3/",
    remedy="Mend that, or put the file in a folder and name it in PIP_FIND_LINKS.",
)
