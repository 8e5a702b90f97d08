"""NI's gRPC device server, as far as analog input and output go."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
import numpy as np
from nidaqmx._stubs import nidaqmx_pb2 as ni
from nidaqmx.constants import AcquisitionType, FillMode, TaskMode, TerminalConfiguration
from nidaqmx.error_codes import DAQmxWarnings

from sim.daq.attributes import get_attribute, set_attribute
from sim.daq.driver import Driver
from sim.daq.tasks import DriverError, Task

Reply = dict[str, Any] | None
Trouble = Callable[[], object]
"""Runs before a call is served. It may stall, raise a `DriverError`, or return a warning's code."""
_SERVICE = ni.DESCRIPTOR.services_by_name["NiDAQmx"]
_PROGRESS = {"Read": "ni-samps-per-chan-read", "Write": "ni-samps-per-chan-written"}


class Server:
    """Listens on a free port of 127.0.0.1."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._calls = _Calls(driver)
        self._lock = threading.Lock()
        self._troubles: dict[str, list[Trouble | None]] = {}
        self.port = 0

    def start(self) -> None:
        """Listen, on the same port as before if this is a restart."""
        handlers = {
            method.name: grpc.unary_unary_rpc_method_handler(
                partial(self._serve, method.name, serve, getattr(ni, method.output_type.name)),
                getattr(ni, method.input_type.name).FromString,
                lambda reply: reply.SerializeToString(),
            )
            for method in _SERVICE.methods
            if (serve := self._calls.named(method.name))
        }
        self._threads = ThreadPoolExecutor(4)
        service = grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)
        self._server = grpc.server(self._threads, [service], options=[("grpc.so_reuseport", 0)])
        self.port = self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server.start()

    def stop(self) -> None:
        """Drop every connection. The card carries on with its tasks."""
        self._server.stop(grace=None).wait()
        self._threads.shutdown(wait=False)

    def inject(self, call: str, trouble: Trouble, after: int = 0) -> None:
        """Let `after` calls of this name pass, and make trouble for the next."""
        self._troubles[call] = [*[None] * after, trouble]

    def _serve(
        self, name: str, serve: Callable[[Any], Reply], reply: Any, request: Any, context: Any
    ) -> Any:
        try:
            trouble = self._troubles[name].pop(0) if self._troubles.get(name) else None
            warning = trouble() if trouble else None
            with self._lock:
                self.driver.catch_up()
                fields = serve(request) or {}
        except DriverError as error:
            progress = [(key, "0") for verb, key in _PROGRESS.items() if name.startswith(verb)]
            context.set_trailing_metadata([("ni-error", str(error.code)), *progress])
            context.abort(grpc.StatusCode.UNKNOWN, str(error))
        return reply(**fields | ({"status": warning} if isinstance(warning, int) else {}))


class _Calls:
    """One method for each remote call, under its name. Enumerations travel in `*_raw` fields."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def named(self, name: str) -> Callable[[Any], Reply] | None:
        if name.startswith("Get") and "Attribute" in name:
            key = "value_raw" if name.endswith("AttributeInt32") else "value"
            return lambda request: {key: get_attribute(self._driver, request)}
        if name.startswith("Set") and "Attribute" in name:
            return partial(set_attribute, self._driver)
        return getattr(self, name, None)

    def CreateTask(self, request: Any) -> Reply:
        is_new = request.session_name not in self._driver.tasks
        task = self._driver.create(request.session_name)
        return {"task": {"name": task.name}, "new_session_initialized": is_new}

    def ClearTask(self, request: Any) -> None:
        del self._driver.tasks[self._task(request).name]

    def CreateAOVoltageChan(self, request: Any) -> None:
        limits = request.min_val, request.max_val
        self._driver.add_output(self._task(request), request.physical_channel, *limits)

    def CreateAIVoltageChan(self, request: Any) -> None:
        limits = request.min_val, request.max_val
        paired = request.terminal_config_raw == TerminalConfiguration.DIFF.value
        self._driver.add_input(self._task(request), request.physical_channel, *limits, paired)

    def CfgSampClkTiming(self, request: Any) -> None:
        task = self._task(request)
        task.requested_hz, task.source = request.rate, request.source
        task.continuous = request.sample_mode_raw == AcquisitionType.CONTINUOUS.value
        task.samples = request.samps_per_chan

    def TaskControl(self, request: Any) -> None:
        task = self._task(request)
        match TaskMode(request.action_raw):
            case TaskMode.TASK_VERIFY:
                task.verify()
            case TaskMode.TASK_RESERVE | TaskMode.TASK_COMMIT:
                self._driver.reserve(task)
                task.committed = True
            case TaskMode.TASK_START:
                self._driver.start(task)
            case mode:
                task.stop()
                task.committed &= mode == TaskMode.TASK_STOP

    def StartTask(self, request: Any) -> None:
        self._driver.start(self._task(request))

    def StopTask(self, request: Any) -> Reply:
        return {"status": self._driver.stop(self._task(request))}

    def WaitUntilTaskDone(self, request: Any) -> None:
        self._driver.wait_until_done(self._task(request), request.time_to_wait)

    def WriteAnalogF64(self, request: Any) -> Reply:
        volts = np.array(request.write_array)
        self._driver.write(self._task(request), volts, request.auto_start, request.timeout)
        return {"samps_per_chan_written": len(volts)}

    def WriteAnalogScalarF64(self, request: Any) -> None:
        volts = np.array([request.value])
        self._driver.write(self._task(request), volts, request.auto_start, request.timeout)

    def ReadAnalogF64(self, request: Any) -> Reply:
        count = request.num_samps_per_chan
        volts = self._driver.read(self._task(request), count, request.timeout)
        if request.fill_mode_raw == FillMode.GROUP_BY_SCAN_NUMBER.value:
            volts = volts.T
        return {"read_array": volts.ravel().tolist(), "samps_per_chan_read": count}

    def ReadAnalogScalarF64(self, request: Any) -> Reply:
        return {"value": self._driver.read(self._task(request), 1, request.timeout)[0, 0]}

    def GetErrorString(self, request: Any) -> Reply:
        return {"error_string": DAQmxWarnings(request.error_code).name}

    def _task(self, request: Any) -> Task:
        return self._driver.task(request.task.name)
