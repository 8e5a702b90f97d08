"""Vibration records whose regime is known."""
