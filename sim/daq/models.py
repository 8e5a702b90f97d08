"""Cards, as their manuals and NI's capability queries describe them."""

from dataclasses import dataclass

DEVICE = "Dev1"
AO_CLOCK = f"/{DEVICE}/ao/SampleClock"


@dataclass(frozen=True)
class Model:
    product_type: str
    timebase_hz: float
    ai_single_hz: float
    ai_multi_hz: float
    ao_hz: float | None
    """None if the output has no sample clock."""
    ai_ranges_v: tuple[float, ...]
    ao_ranges_v: tuple[tuple[float, float], ...]
    bits: int = 16
    routes_clock: bool = True
    """Whether the input can take the output's clock inside the card."""
    exports_clock: bool = True
    internal_channels: bool = True
    delays_conversion: bool = True


_TEN = ((-10.0, 10.0),)
_X_RANGES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
_M_RANGES = (0.2, 1.0, 5.0, 10.0)
MODELS = {
    model.product_type: model
    for model in (
        Model("PCIe-6363", 100e6, 2e6, 1e6, 100e6 / 35, _X_RANGES, ((-5.0, 5.0), *_TEN)),
        Model("USB-6343", 100e6, 500e3, 500e3, 100e6 / 109, _M_RANGES, _TEN),
        Model("USB-6211", 20e6, 250e3, 250e3, 250e3, _M_RANGES, _TEN, routes_clock=False),
        Model("USB-6001", 80e6, 20e3, 20e3, 5e3, (10.0,), _TEN, 14, False, False, False),
        Model("USB-6008", 24e6, 10e3, 10e3, None, (10.0,), ((0.0, 5.0),), 12, False, False, False),
    )
}
