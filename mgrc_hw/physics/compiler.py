"""How every Numba kernel in the package is compiled."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
"""With fused multiply-adds, but no reordering: a state must not depend on where a chunk was cut."""
inlined = njit(inline="always", error_model="numpy", fastmath={"contract"})
exact = njit(cache=True, nogil=True, error_model="numpy", fastmath=False)
"""With none: in chaos, one different rounding would give another machine another series."""
