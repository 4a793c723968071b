"""The C for trees and forests."""

from tinysec.codegen.kernels.forest.entry import forest_code

__all__ = ["forest_code"]
