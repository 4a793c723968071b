"""The least flash: short loops in plain C over the narrowest tables."""
