"""A small language for vector kernels, embedded in Python and compiled by LLVM."""
