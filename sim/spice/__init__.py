"""The reference node in ngspice: the one plant that shares none of the package's equations."""

from sim.spice.circuit import Circuit, perturbed_resistors, static_curve

__all__ = ["Circuit", "perturbed_resistors", "static_curve"]
