"""ONNX Runtime's functions that concern the whole process."""

import logging
from enum import IntEnum

from lowerline.ort.options import CPU
from lowerline.support.errors import InputError

_LEVELS = logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL


def get_available_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Set the level of the logger "lowerline": 0 is verbose, and 4 is fatal."""
    if severity not in range(len(_LEVELS)):
        raise InputError(f"a severity is from 0 to {len(_LEVELS) - 1}, not {severity!r}")
    logging.getLogger("lowerline").setLevel(_LEVELS[severity])


def _without_effect(*arguments: object, **keywords: object) -> None:
    """There is no telemetry, GPU library, shared allocator or second pool of threads to set up."""


disable_telemetry_events = enable_telemetry_events = preload_dlls = _without_effect
set_default_logger_verbosity = set_global_thread_pool_sizes = _without_effect
create_and_register_allocator = create_and_register_allocator_v2 = _without_effect


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = CPU = -1
    DEFAULT = 0


class OrtArenaCfg:
    __init__ = _without_effect


class OrtMemoryInfo:
    def __init__(self, name: str, allocator: int, device_id: int, mem_type: int) -> None:
        if name != "Cpu":
            raise InputError(f'the only kind of memory is "Cpu", not "{name}"')
        self.name, self.allocator_type = name, allocator
        self.device_id, self.mem_type = device_id, mem_type
