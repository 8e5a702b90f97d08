"""The way to the driver, on this computer or over gRPC: its tasks, its cards and its errors."""

import hashlib
import platform
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import grpc
import nidaqmx
from nidaqmx.errors import DaqError, DaqNotFoundError, DaqNotSupportedError, DaqWarning, RpcError
from nidaqmx.system import Device, System

from mgrc_hw.drivers.backends.nidaq import CardTable, device_of
from mgrc_hw.errors import BadInput, InstrumentFault

Role = Literal["ao", "ai"]
FIRST_WARNING = 200_000
_SUITABLE = "Use a card with clocked, bipolar outputs, such as an M or X Series."
_BUSY = "Close other programs, raise card.buffer_s, or use longer slots or less oversampling."
_CLOCK = "or wire the clock between two PFI terminals and name them in card.clock_out and clock_in."
_BY_CODE = {
    (-200290, -200621, -200016, -200018): f"The card's output ran out of samples{{code}}. {_BUSY}",
    (-200279, -200361, -200010): f"The card's input overran, and lost samples{{code}}. {_BUSY}",
    (-200284, -200292, -200560, -200278): (
        "The card timed out{code}. Check its cable and that its sample clock arrives "
        "(card.clock_in), or raise card.timeout_s."
    ),
    (-200081, -200332, -200019): (
        "The card cannot sample this fast{code}. Use longer slots or lower card.oversample."
    ),
    (-89136, -89120): f"The card cannot route its clock so{{code}}. Use an X Series card, {_CLOCK}",
    (-50103,): (
        "Another program is using the card{code}. Close it, and any test panel of NI MAX, or "
        "reset the device there."
    ),
    (-200220, -88705, -88708, -88709, -50405, -201003): (
        "The card is no longer there{code}. Check its cable and power, and look for it in NI MAX."
    ),
    (-200077, -200452): (
        "The card refused a setting{code}: {text} Check card.terminals and the other keys of "
        "[card] against its manual."
    ),
}


class Link:
    """Holds at most one output task and one input task."""

    def __init__(self, table: CardTable) -> None:
        self._tasks: dict[Role, nidaqmx.Task] = {}
        self._channel = self._options = None
        # The bench's lock makes this name ours alone, on a server that other computers share.
        owner = f"{platform.node()} {table.devices()}"
        self._prefix = f"mgrc_hw-{hashlib.sha256(owner.encode()).hexdigest()[:12]}"
        if table.server:
            direct = grpc.insecure_channel(table.server, [("grpc.enable_http_proxy", 0)])
            self._channel = grpc.intercept_channel(direct, _Vigilance(table.timeout_s))
            self._options = nidaqmx.GrpcSessionOptions(self._channel, "")

    def device_names(self) -> list[str]:
        return System(self._options).devices.device_names

    def device(self, name: str) -> Device:
        return Device(name, grpc_options=self._options)

    def task(self, role: Role) -> nidaqmx.Task:
        """A new, empty task, in place of the last one in this role."""
        self.clear(role)
        name = f"{self._prefix}-{role}" if self._options else ""
        self._tasks[role] = nidaqmx.Task(name, grpc_options=self._options)
        if self._options and self._tasks[role].number_of_channels:
            # A server keeps the tasks of a client that was killed or cut off.
            self.clear(role)
            self._tasks[role] = nidaqmx.Task(name, grpc_options=self._options)
        return self._tasks[role]

    def clear(self, role: Role) -> None:
        """Stop a task and free what it holds."""
        if task := self._tasks.pop(role, None):
            # It may repeat the error that stopped it, or report one from after the last reading.
            with suppress(DaqError), warnings.catch_warnings(action="ignore", category=DaqWarning):
                task.close()

    def close(self) -> None:
        if self._channel:
            self._channel.close()


class _Vigilance(grpc.UnaryUnaryClientInterceptor):
    """Over gRPC, nidaqmx sets no deadline, and drops the warnings of every call but a read."""

    def __init__(self, margin_s: float) -> None:
        self._margin_s = margin_s

    def intercept_unary_unary(self, send: Callable[..., Any], details: Any, request: Any) -> Any:
        waits_s = getattr(request, "timeout", 0) + getattr(request, "time_to_wait", 0)
        call = send(details._replace(timeout=waits_s + self._margin_s), request)
        if call.exception() is None and call.result().status >= FIRST_WARNING:
            warnings.warn(DaqWarning("", call.result().status), stacklevel=1)
        return call


@dataclass(frozen=True)
class Abilities:
    identity: str
    min_rate_hz: float
    max_rate_hz: float
    conversion_s: float
    scan_interval_s: float
    """The least time from one input's conversion to the next; 0 if they do not take turns."""
    output_range_v: float
    """The narrowest that holds `max_drive_v`, or else the widest."""
    clock: str
    """The terminal that the input takes its sample clock from."""


def ask(link: Link, table: CardTable, max_drive_v: float) -> Abilities:
    _require_channels(link, table)
    writer, reader = (link.device(device_of(name)) for name in (table.output, table.inputs[0]))
    card = f"{writer.name} ({writer.product_type})"
    if writer.is_simulated or reader.is_simulated:
        raise InstrumentFault(
            f"{card} is simulated in NI MAX, so it makes its readings up. Name a real card, or "
            "use the bench sim."
        )
    if not writer.ao_samp_clk_supported:
        raise InstrumentFault(f"{card} has no hardware-timed output. {_SUITABLE}")
    limits = writer.ao_voltage_rngs
    ranges = sorted(min(-low, high) for low, high in zip(limits[::2], limits[1::2], strict=True))
    if not ranges or ranges[-1] <= 0:
        raise InstrumentFault(f"{card} cannot put out negative voltages. {_SUITABLE}")
    if table.input_range_v > (widest := max(reader.ai_voltage_rngs)):
        raise InstrumentFault(
            f"{reader.name} reads up to {widest:g} V. Lower card.input_range_v to that or less."
        )
    clock = table.clock_in or f"/{writer.name}/ao/SampleClock"
    if not table.clock_in and clock.casefold() not in map(str.casefold, writer.terminals):
        raise InstrumentFault(
            f"{card} cannot share its output's clock with its input. {_SUITABLE} In a CompactDAQ "
            'chassis, set card.clock_in = "/cDAQ1/ao/SampleClock".'
        )
    count, fastest_hz, interval_s = len(table.inputs), reader.ai_max_single_chan_rate, 0.0
    if count > 1:
        fastest_hz = min(fastest_hz, reader.ai_max_multi_chan_rate)
        if not reader.ai_simultaneous_sampling_supported:
            interval_s = table.scan_interval_s or 1 / fastest_hz
            if interval_s * fastest_hz < 1 - 1e-9:
                raise BadInput(
                    f"{reader.name} needs {1 / fastest_hz:.3g} s for each channel. Raise "
                    "card.scan_interval_s to that or more."
                )
            # The one interval to spare keeps the scan clear of both of the output's steps.
            fastest_hz = 1 / ((count + 1) * interval_s)
    return Abilities(
        identity=f"NI {writer.product_type} (serial {writer.serial_num:X})",
        min_rate_hz=writer.ao_min_rate,
        max_rate_hz=min(writer.ao_max_rate, fastest_hz),
        conversion_s=1 / reader.ai_max_single_chan_rate,
        scan_interval_s=interval_s,
        output_range_v=next((volts for volts in ranges if volts >= max_drive_v), ranges[-1]),
        clock=clock,
    )


def _require_channels(link: Link, table: CardTable) -> None:
    devices = link.device_names()
    inputs = (("input", name) for name in table.inputs)
    for key, name in (("output", table.output), *inputs, ("loopback", table.loopback)):
        if name is None:
            continue
        if device_of(name).casefold() not in map(str.casefold, devices):
            raise InstrumentFault(
                f"NI-DAQmx has no device {device_of(name)}; it has {', '.join(devices) or 'none'}. "
                f"Plug the card in, or give card.{key} the name that NI MAX shows."
            )
        device = link.device(device_of(name))
        known = device.ao_physical_chans if key == "output" else device.ai_physical_chans
        names = known.channel_names
        if name.casefold() not in map(str.casefold, names):
            choice = f"from {names[0]} to {names[-1]}" if names else "on another device"
            raise InstrumentFault(f"There is no channel {name}. Choose a card.{key} {choice}.")


def explain(error: Exception, table: CardTable) -> str:
    if isinstance(error, DaqNotFoundError | DaqNotSupportedError):
        return (
            "The NI-DAQmx driver is not installed on this computer. Install it (python -m nidaqmx "
            "installdriver), or name a computer that has it in card.server."
        )
    if isinstance(error, RpcError):
        return _explain_link(error, table)
    if isinstance(error, DaqWarning):
        return (
            f"The card warned {error.error_type.name} (NI warning {error.error_code}), so its "
            "readings cannot be trusted. Use longer slots or lower card.oversample."
        )
    code = error.error_code if isinstance(error, DaqError) else None
    sentence = next(
        (sentence for codes, sentence in _BY_CODE.items() if code in codes),
        "NI-DAQmx failed{code}: {text} Run the device's self-test in NI MAX.",
    )
    text = " ".join(str(error).partition("Status Code")[0].split()).rstrip(".") + "."
    return sentence.format(code=f" (NI error {code})" if code else "", text=text)


def _explain_link(error: RpcError, table: CardTable) -> str:
    server = f"The NI gRPC device server at {table.server}"
    match error.rpc_code:
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return (
                f"{server} was more than {table.timeout_s:g} s late with a reply. Check the "
                "network and that computer's load, or raise card.timeout_s."
            )
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
            return f"{server} cannot be reached. Check that it runs, the network, and card.server."
        case _:
            return f"{server} failed: {error.description.rstrip('.')}. Update or restart it."
