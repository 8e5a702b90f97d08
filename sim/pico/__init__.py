"""The Pico's UF2 under rp2040js, with its converters and node, on a pseudo-terminal."""

from sim.pico.board import serve

__all__ = ["serve"]
