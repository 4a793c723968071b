"""Build an export and run it: toolchain, images, emulators, debug probe and serial protocol."""
