"""`SessionOptions`, `RunOptions` and providers.

An option that only steers how ONNX Runtime works is accepted. One that would change a result is
honoured or refused.
"""

import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Any, NoReturn

from lowerline.support.errors import InputError
from lowerline.support.ports import Port

CPU = "CPUExecutionProvider"
PACKAGE = "onnxruntime"

_KEYWORDS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")
"""Of ONNX Runtime's constructor. They have no effect."""
_FIXED_ENTRIES = {
    "optimization.enable_gelu_approximation": "0",
    "session.disable_cpu_ep_fallback": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.model_external_initializers_file_folder_path": "",
    "session.save_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
}
"""The configuration entries that would change a result, each with the one value that we have."""


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _NoEntry(InputError, RuntimeError):
    """Callers find out whether an entry is set by catching a `RuntimeError`."""


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _NoEntry(f'there is no configuration entry "{key}"')
    return entries[key]


def refuse(what: str, instead: str) -> NoReturn:
    raise InputError(f"lowerline has no {what}\n  note: {instead}")


@dataclass(slots=True, eq=False, kw_only=True)
class _LogOptions:
    """Messages go to the logger "lowerline", whatever these say."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


@dataclass(slots=True, eq=False, kw_only=True)
class RunOptions(_LogOptions):
    terminate: bool = False
    """Any thread may set it. That stops the runs with these options, and later ones."""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        refuse("LoRA adapters", "feed the adapter's weights as inputs")


@dataclass(slots=True, eq=False, kw_only=True)
class SessionOptions(_LogOptions):
    intra_op_num_threads: int = 0
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    # These have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: int = ExecutionMode.ORT_SEQUENTIAL
    execution_order: int = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False)
    _has_providers: bool = field(default=False, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if value not in ("", _FIXED_ENTRIES.get(key, value)):
            refuse(f'"{key}" = "{value}"', "leave this configuration entry out")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = _count(size, f'the size of "{name}"', least=0)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """These sizes stay dynamic."""

    def add_provider(self, provider: str, options: dict[str, str]) -> None:
        check_providers([provider], [options])
        self._has_providers = True

    def has_providers(self) -> bool:
        return self._has_providers

    def add_initializer(self, *arguments: object) -> NoReturn:
        refuse("weights from SessionOptions", "save them with the model, or feed them as inputs")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, path: object) -> NoReturn:
        refuse("libraries of ONNX Runtime's custom ops", "add the ops with lowerline.register_op")


def _count(value: Any, what: str, least: int | None = None) -> int:
    if not hasattr(value, "__index__") or (least is not None and value < least):
        raise InputError(f"{what} cannot be {value!r}")
    return int(value)


def own_copy(given: Any) -> SessionOptions:
    """Checked options that later changes do not reach. They may be ONNX Runtime's own."""
    if isinstance(given, SessionOptions | None):
        options = deepcopy(given) or SessionOptions()
    elif hasattr(given, "get_session_config_entry"):
        options = SessionOptions()
        for name in (x.name for x in fields(options) if hasattr(given, x.name)):
            setattr(options, name, getattr(value := getattr(given, name), "value", value))
        for key in _FIXED_ENTRIES:
            with suppress(RuntimeError):
                options.add_session_config_entry(key, given.get_session_config_entry(key))
    else:
        note = f'\n  note: write backend="{given}"' if isinstance(given, str) else ""
        raise InputError(f"sess_options must be a SessionOptions, not {given!r}{note}")
    _count(options.intra_op_num_threads, "intra_op_num_threads")
    if (level := options.graph_optimization_level) not in list(GraphOptimizationLevel):
        raise InputError(f"graph_optimization_level cannot be {level!r}")
    return options


def overridden(inputs: Sequence[Port], options: SessionOptions) -> list[Port]:
    """With the sizes of `add_free_dimension_override_by_name`."""
    sizes: dict[Any, int] = options._sizes
    return [replace(x, shape=x.shape and [sizes.get(n, n) for n in x.shape]) for x in inputs]


def check_keywords(keywords: Iterable[str]) -> None:
    """ONNX Runtime ignores those that it does not know, so its callers misspell some unawares."""
    if unknown := [name for name in keywords if name not in _KEYWORDS]:
        message = f"InferenceSession has no argument {unknown[0]!r}"
        if getattr(sys.modules.get(PACKAGE), "SessionOptions", None) is not SessionOptions:
            raise TypeError(message)
        warnings.warn(message, stacklevel=3)


def check_providers(providers: object, provider_options: object) -> None:
    """As in ONNX Runtime, the CPU stands in for a provider that is not available."""
    listed = [providers] if isinstance(providers, str) else providers or []
    if not isinstance(listed, Sequence):
        raise InputError(f"providers must be a list, not {providers!r}")
    names = [x[0] if isinstance(x, tuple | list) and x else x for x in listed]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"a provider is a name, or a name with its options: not {providers!r}")
    if names and provider_options is not None:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(names):
            raise InputError("provider_options must be a list, with a dict for each provider")
    if others := [name for name in names if name != CPU]:
        warnings.warn(f"lowerline runs on the CPU, and not on {others}", stacklevel=3)


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """For `optimized_model_filepath`. What we optimize is no ONNX, so the graph stays as it is."""
    import onnx

    from lowerline.support.atomic import atomic_open

    if os.fspath(path).lower().endswith(".ort"):
        refuse(".ort format", "let optimized_model_filepath end in .onnx")
    try:
        if isinstance(model, str | os.PathLike):
            model = onnx.load(model, "protobuf")
        elif not isinstance(model, onnx.ModelProto):
            model = onnx.load_from_string(bytes(model))
        with atomic_open(os.fspath(path)) as file:
            file.write(model.SerializeToString())
    except Exception as error:
        raise InputError(
            f"cannot write the optimized_model_filepath: {error}\n"
            "  note: it needs a binary ONNX model of under 2 GB; the compile cache does not need it"
        ) from error
