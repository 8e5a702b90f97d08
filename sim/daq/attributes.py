"""The driver's properties, by the numbers that NI's protocol gives them."""

from collections.abc import Callable
from typing import Any

from nidaqmx._stubs import nidaqmx_pb2 as ni
from nidaqmx.constants import ChannelType, RegenerationMode, UsageTypeAI
from nidaqmx.error_codes import DAQmxErrors as Code

from sim.daq.driver import INPUTS, OUTPUTS, Driver, require_device
from sim.daq.models import AO_CLOCK, DEVICE, Model
from sim.daq.tasks import DriverError, Task

_OF_SYSTEM = {
    ni.SYSTEM_ATTRIBUTE_DEV_NAMES: DEVICE,
    ni.SYSTEM_ATTRIBUTE_NIDAQ_MAJOR_VERSION: 24,
    ni.SYSTEM_ATTRIBUTE_NIDAQ_MINOR_VERSION: 0,
    ni.SYSTEM_ATTRIBUTE_NIDAQ_UPDATE_VERSION: 0,
}
_OF_TASK: dict[int, Callable[[Task], Any]] = {
    ni.TASK_ATTRIBUTE_NAME: lambda task: task.name,
    ni.TASK_ATTRIBUTE_CHANNELS: lambda task: ", ".join(c.name for c in task.channels),
    ni.TASK_ATTRIBUTE_NUM_CHANS: lambda task: len(task.channels),
    ni.READ_ATTRIBUTE_NUM_CHANS: lambda task: len(task.channels),
    ni.READ_ATTRIBUTE_CHANNELS_TO_READ: lambda task: ", ".join(c.name for c in task.channels),
    ni.WRITE_ATTRIBUTE_NUM_CHANS: lambda task: len(task.channels),
    ni.TIMING_ATTRIBUTE_SAMP_CLK_RATE: lambda task: task.rate_hz,
    ni.TIMING_ATTRIBUTE_AI_CONV_RATE: lambda task: 1 / task.interval_s,
    ni.CHANNEL_ATTRIBUTE_AI_MEAS_TYPE: lambda task: UsageTypeAI.VOLTAGE.value,
    ni.CHANNEL_ATTRIBUTE_AI_RESOLUTION: lambda task: task.model.bits,
    ni.CHANNEL_ATTRIBUTE_AO_RESOLUTION: lambda task: task.model.bits,
    ni.CHANNEL_ATTRIBUTE_AI_RNG_HIGH: lambda task: task.channels[0].range_v,
    ni.CHANNEL_ATTRIBUTE_CHAN_TYPE: lambda task: (
        (ChannelType.ANALOG_OUTPUT if task.is_output else ChannelType.ANALOG_INPUT).value
    ),
}


def _of_device(model: Model) -> dict[int, Any]:
    terminals = [f"/{DEVICE}/PFI{n}" for n in range(8)] + [AO_CLOCK] * model.exports_clock
    return {
        ni.DEVICE_ATTRIBUTE_PRODUCT_TYPE: model.product_type,
        ni.DEVICE_ATTRIBUTE_SERIAL_NUM: 0,
        ni.DEVICE_ATTRIBUTE_IS_SIMULATED: False,
        ni.DEVICE_ATTRIBUTE_TERMINALS: ", ".join(terminals),
        ni.DEVICE_ATTRIBUTE_AI_PHYSICAL_CHANS: ", ".join(INPUTS),
        ni.DEVICE_ATTRIBUTE_AO_PHYSICAL_CHANS: ", ".join(OUTPUTS),
        ni.DEVICE_ATTRIBUTE_AI_MAX_SINGLE_CHAN_RATE: model.ai_single_hz,
        ni.DEVICE_ATTRIBUTE_AI_MAX_MULTI_CHAN_RATE: model.ai_multi_hz,
        ni.DEVICE_ATTRIBUTE_AI_SIMULTANEOUS_SAMPLING_SUPPORTED: not model.delays_conversion,
        ni.DEVICE_ATTRIBUTE_AI_VOLTAGE_RNGS: [s * v for v in model.ai_ranges_v for s in (-1, 1)],
        ni.DEVICE_ATTRIBUTE_AO_VOLTAGE_RNGS: [v for pair in model.ao_ranges_v for v in pair],
        ni.DEVICE_ATTRIBUTE_AO_SAMP_CLK_SUPPORTED: model.ao_hz is not None,
        ni.DEVICE_ATTRIBUTE_AO_MAX_RATE: model.ao_hz,
        ni.DEVICE_ATTRIBUTE_AO_MIN_RATE: model.ao_hz and model.timebase_hz / 2**32,
    }


def get_attribute(driver: Driver, request: Any) -> Any:
    number = request.attribute_raw or request.attribute
    if hasattr(request, "device_name"):
        require_device(request.device_name)
        value = _of_device(driver.model).get(number)
    elif hasattr(request, "task"):
        task = driver.task(request.task.name)
        if number == ni.TIMING_ATTRIBUTE_SAMP_CLK_RATE:
            task.verify()
        value = _OF_TASK[number](task) if number in _OF_TASK else None
    else:
        value = _OF_SYSTEM.get(number)
    if value is None:
        raise DriverError(Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT)
    return value


def set_attribute(driver: Driver, request: Any) -> None:
    task = driver.task(request.task.name)
    if task.running:
        raise DriverError(Code.CANNOT_SET_PROPERTY_WHEN_TASK_RUNNING)
    match request.attribute_raw or request.attribute:
        case ni.WRITE_ATTRIBUTE_REGEN_MODE:
            task.regenerates = request.value_raw == RegenerationMode.ALLOW_REGENERATION.value
        case ni.BUFFER_ATTRIBUTE_INPUT_BUF_SIZE | ni.BUFFER_ATTRIBUTE_OUTPUT_BUF_SIZE:
            task.buffer_size = request.value
        case ni.EXPORTSIGNAL_ATTRIBUTE_SAMP_CLK_OUTPUT_TERM:
            task.exported_to = request.value
        case ni.TIMING_ATTRIBUTE_DELAY_FROM_SAMP_CLK_DELAY if task.model.delays_conversion:
            task.delay_s = request.value
        case ni.TIMING_ATTRIBUTE_AI_CONV_RATE:
            task.convert_hz = request.value
        case ni.TIMING_ATTRIBUTE_DELAY_FROM_SAMP_CLK_DELAY_UNITS:
            pass
        case _:
            raise DriverError(Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT)
