"""Compile kernels: the few hot loops that numba turns into machine code."""
