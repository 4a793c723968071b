"""The least flash: short loops in plain C over the narrowest tables."""

from tinysec.codegen.kernels.small.entry import small_forest_code, small_network_code

__all__ = ["small_forest_code", "small_network_code"]
