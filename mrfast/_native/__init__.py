"""The private extension modules: `_core` (pybind11, coarse objects) and `_loops` (Cython)."""
