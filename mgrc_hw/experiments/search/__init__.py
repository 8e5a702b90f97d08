"""Measuring a subject at many settings, as `mgrc sweep` and `mgrc tune` both do."""
