"""Structs, arrays and SIMD lanes for numba, and the one compile of all kernels."""
