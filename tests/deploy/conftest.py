from tests.mcu.conftest import native  # noqa: F401
