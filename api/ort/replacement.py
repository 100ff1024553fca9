"""`replace_onnxruntime`: a finder of modules that answers for the package `onnxruntime`."""

import sys
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from lowerline.interp.host import set_seed
from lowerline.ort import binding, environment, options, value
from lowerline.ort.options import PACKAGE
from lowerline.session import InferenceSession, ModelMetadata
from lowerline.support import errors
from lowerline.support.ports import Port

VERSION = "1.32.0"
"""The release whose interface this is. Packages compare it with the least that they need."""


def _names(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _interface() -> dict[str, Any]:
    own = vars(environment).items()
    return {
        **{name: x for name, x in own if getattr(x, "__module__", "") == environment.__name__},
        **_names(options, "ExecutionMode ExecutionOrder GraphOptimizationLevel"),
        **_names(options, "RunOptions SessionOptions"),
        **_names(value, "OrtValue copy_tensors"),
        **dict.fromkeys(["IOBinding", "SessionIOBinding"], binding.IOBinding),
        "InferenceSession": InferenceSession,
        "ModelMetadata": ModelMetadata,
        "NodeArg": Port,
        "get_all_providers": environment.get_available_providers,
        "get_build_info": lambda: f"lowerline, in place of ONNX Runtime {VERSION}",
        "get_version_string": lambda: VERSION,
        "set_seed": set_seed,
        "__version__": VERSION,
    }


class _NeverRaised(errors.Error):
    """What cannot fail here, such as a GPU's provider."""


def _internals() -> dict[str, Any]:
    """Callers take the errors that they catch from here."""
    return {
        **_interface(),
        **dict.fromkeys(["EngineError", "EPFail", "ModelLoaded", "NoModel"], _NeverRaised),
        **dict.fromkeys(["InvalidGraph", "InvalidProtobuf", "NoSuchFile"], errors.ModelError),
        "Fail": errors.Error,
        "InvalidArgument": errors.InputError,
        "NotImplemented": errors.UnsupportedOpError,
        "RuntimeException": errors.RunError,
        "Session": InferenceSession,
    }


def _taken_from(home: str, names: str) -> Callable[[], dict[str, Any]]:
    return lambda: _names(import_module(f"lowerline.{home}"), names)


_MODULES: dict[str, Callable[[], dict[str, Any]]] = {
    PACKAGE: _interface,
    f"{PACKAGE}.backend": _taken_from("backend", "is_compatible prepare run supports_device"),
    f"{PACKAGE}.capi": dict,
    f"{PACKAGE}.capi._pybind_state": _internals,
    f"{PACKAGE}.capi.onnxruntime_inference_collection": _internals,
    f"{PACKAGE}.capi.onnxruntime_pybind11_state": _internals,
    f"{PACKAGE}.quantization": _taken_from(
        "ort.quantization",
        "CalibrationDataReader CalibrationMethod QuantFormat QuantizationMode QuantType "
        "quant_pre_process quantize quantize_dynamic quantize_static",
    ),
    f"{PACKAGE}.transformers": dict,
    f"{PACKAGE}.transformers.io_binding_helper": _taken_from("ort.type_helper", "TypeHelper"),
}


def _is_theirs(name: str) -> bool:
    return name.partition(".")[0] == PACKAGE


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """No other finder has the package's other modules, since its path has no folder of them."""
        if name not in _MODULES:
            return None
        spec = ModuleSpec(name, self, origin=__file__, is_package=True)  # pyright: ignore
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes a plain one."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MODULES[module.__name__]())

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Some packages ask `importlib.metadata` whether it is installed."""
        from importlib.metadata import Distribution

        class Installed(Distribution):
            def read_text(self, filename: str) -> str | None:
                text = f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: {VERSION}\n"
                return {"METADATA": text, "top_level.txt": PACKAGE}.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(__file__).parent / path

        if (getattr(context, "name", None) or PACKAGE).lower() == PACKAGE:
            yield Installed()


_FINDER: Any = _Finder()


def replace_onnxruntime() -> None:
    """From here on, `import onnxruntime` gives lowerline, whether that is installed or not."""
    if _FINDER in sys.meta_path:
        return
    if sys.modules.get(PACKAGE):
        message = "onnxruntime is imported already, and the modules that have it will keep it"
        warnings.warn(message, stacklevel=2)
    for name in filter(_is_theirs, list(sys.modules)):
        del sys.modules[name]
    sys.meta_path.insert(0, _FINDER)
    for name in _MODULES:
        if name.startswith(f"{PACKAGE}.capi"):  # callers reach these as attributes too
            import_module(name)
