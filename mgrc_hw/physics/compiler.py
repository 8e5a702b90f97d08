"""How every Numba kernel in the package is compiled."""

from numba import njit

# Fused multiply-adds, but no reordering: a state must not depend on where a chunk was cut.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
inlined = njit(inline="always", error_model="numpy", fastmath={"contract"})
