"""The Cortex-M7 timing model. docs/internals/timing.md describes the method."""
