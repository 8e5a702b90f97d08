"""Bytes that are hard on the framing."""

from hypothesis import strategies as st

payloads = st.binary(max_size=240) | st.lists(st.sampled_from(b"\0\1\xff"), max_size=64).map(bytes)
junk = st.binary(max_size=100) | st.integers(60, 600).map(lambda count: b"\x01" * count)
