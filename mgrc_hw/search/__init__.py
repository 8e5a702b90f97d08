"""Measuring a reservoir at many settings."""
