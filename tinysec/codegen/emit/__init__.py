"""Render a program's code into the files of an export."""

from tinysec.codegen.emit.export import emit
from tinysec.codegen.emit.names import check_name, name_from_stem

__all__ = ["check_name", "emit", "name_from_stem"]
