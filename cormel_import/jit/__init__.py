"""Kernels: the few hot loops, which numba compiles to machine code."""
