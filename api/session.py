"""`InferenceSession`: a loaded model, with ONNX Runtime's interface."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from lowerline import values
from lowerline.model import load
from lowerline.native.runtime.program import FastPath
from lowerline.ort import background
from lowerline.ort import options as ort
from lowerline.ort.binding import IOBinding
from lowerline.ort.profiler import Profiler
from lowerline.ort.value import OrtValue
from lowerline.stream import Stream
from lowerline.support.errors import InputError, in_file, source_name
from lowerline.support.files import schedules_text
from lowerline.support.ports import Port, positions_of, with_shape
from lowerline.support.precision import FULL, check_precision
from lowerline.support.stopping import call_stoppably
from lowerline.support.target import HOST, runnable_target
from lowerline.variables import Variables
from lowerline.variants import Options

BACKENDS = ("native", "interp", "interp-loops")

_Receiver = Callable[[Sequence[str], list[Any]], list[Any]]
"""Takes the names and values of a run's outputs. The run fails if it does."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass
class _Shapes:
    """What `set_input_shape` replaces. It does so atomically, since a run may be under way."""

    inputs: list[Port]
    outputs: list[Port]
    last_call: tuple[FastPath | None, Sequence[str] | None, Sequence[int]] = (None, None, ())
    """Its fast path, and the names and positions of the outputs that it asked for."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shapes, (self.inputs, self.outputs)


class InferenceSession:
    """Loads a model, and compiles it at `prepare` or at the first `run`.

    Any number of threads may run it. It survives a fork, and it pickles with its weights.

    Args:
        model: A path in any supported format, bytes, an `onnx.ModelProto` or an xDSL `ModuleOp`.
        sess_options: As in ONNX Runtime. `threads` and `optimize` go before what they say.
        providers: As in ONNX Runtime. The CPU stands in for any other.
        backend: "native", "interp" or "interp-loops".
        threads: For the native backend; by default and at most, the cores that the process may use.
        outputs: The tensors to return, intermediate ones too; by default, the model's outputs.
        signature: Which signature or function, if the model has several.
        optimize: If false, only the passes that are needed to run.
        cpu: What native code is made for: the host, or a family or a CPU whose code it can run.
        precision: "fast" lets native code round the factors of large products to about 16 bits.
        schedules: A file that `opt-tool --tune` wrote.
        cache: Whether native code and weights go to the compile cache on disk, or the folder for
            them. By default, those of a model from a file do, and those of one in memory do not.
    """

    def __init__(
        self,
        model: Any = None,
        sess_options: ort.SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Any]] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        backend: str = "native",
        threads: int | None = None,
        outputs: Sequence[str] | None = None,
        signature: str | None = None,
        optimize: bool | None = None,
        cpu: str = HOST,
        precision: str = FULL,
        schedules: str | os.PathLike[str] | None = None,
        cache: bool | str | os.PathLike[str] | None = None,
        **others: Any,
    ) -> None:
        model = others.pop("path_or_bytes", None) if model is None else model
        ort.check_keywords(others)
        ort.check_providers(providers, provider_options)
        self._sess_options = given = ort.own_copy(sess_options)
        if backend not in BACKENDS:
            raise InputError(f'there is no backend "{backend}"; choose from {", ".join(BACKENDS)}')
        if threads is not None and threads < 0:
            raise InputError(f"threads cannot be {threads}")
        if cpu != HOST:
            runnable_target(cpu)
        check_precision(precision)
        if threads is None:
            threads = max(int(given.intra_op_num_threads), 0)
        if optimize is None:
            optimize = given.graph_optimization_level != ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._model_path = source_name(model)  # packages for ONNX Runtime read this attribute
        self._profiler = Profiler(given.profile_file_prefix, timed := bool(given.enable_profiling))
        wanted = None if outputs is None else list(outputs)
        caching = _caching(cache, model) if not timed else False
        settings = backend, threads, optimize, cpu, precision, schedules_text(schedules)
        with in_file(self._model_path), self._profiler.watching("model_loading_uri"):
            options = Options(*settings, signature, wanted, caching, timed)
            self._interface, self._variants = load(model, options)
            if given.optimized_model_filepath:
                ort.save_model(model, given.optimized_model_filepath)
        self._shapes = _Shapes(
            ort.overridden(self._interface.inputs, given), self._interface.outputs
        )
        self._variables = Variables(self._interface)

    def get_inputs(self) -> list[Port]:
        return _copies(self._shapes.inputs)

    def get_outputs(self) -> list[Port]:
        """As declared; after `prepare` or a run, as computed."""
        return _copies(self._shapes.outputs)

    def get_overridable_initializers(self) -> list[Port]:
        return _copies(self._interface.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        known, given = vars(ModelMetadata()), self._interface.metadata
        return ModelMetadata(**{key: deepcopy(x) for key, x in given.items() if key in known})

    def get_providers(self) -> list[str]:
        return [ort.CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {ort.CPU: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        ort.check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    enable_fallback = disable_fallback

    def get_session_options(self) -> ort.SessionOptions:
        return self._sess_options

    def end_profiling(self) -> str:
        """Write the trace of `SessionOptions.enable_profiling`, and give the file's name."""
        return self._profiler.end()

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.start_time_ns

    def set_input_shape(self, name: str, shape: Sequence[int | str | None] | None) -> None:
        """Replace an input's shape, rank included. None, -1 or a name makes a size dynamic.

        With None for the whole shape, feeds may have any rank.
        """
        with in_file(self._model_path):
            inputs = with_shape(self._shapes.inputs, name, shape)
        self._shapes = _Shapes(inputs, self._interface.outputs)

    def prepare(self) -> None:
        """Compile now: this finds shape errors, and the outputs' shapes become known.

        What depends on an input's unknown rank, or on its values, has to wait for a run.
        """
        shapes = self._shapes
        variant = replace(self._interface, inputs=shapes.inputs).variant()
        if all(map(values.is_typed, variant.inputs)):
            with in_file(self._model_path):
                executable = self._variants.prepare(variant)
            if not executable.probe:
                shapes.outputs = executable.outputs[: len(shapes.outputs)]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: ort.RunOptions | None = None,
        *,
        out: Sequence[Any] | None = None,
    ) -> list[Any]:
        """The outputs of these names, or all, as arrays that the caller owns.

        With `out`, one buffer (or None) for each, the results are views of those buffers.
        """
        receive = None if out is None else partial(_copy_into, out)
        if run_options is None:  # which spares a small model a call
            return self._run(output_names, input_feed, receive)
        return call_stoppably(run_options, self._run, output_names, input_feed, receive)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: ort.RunOptions | None = None,
    ) -> list[OrtValue]:
        return [*map(OrtValue, self.run(output_names, input_dict_ort_values, run_options))]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: ort.RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(results, user_data, "")`, or gives it an error's text."""
        with in_file(self._model_path):
            ports, feeds = values.checked_feeds(
                self._shapes.inputs, self._interface.defaults, input_feed
            )
        named = {port.name: feed for port, feed in zip(ports, feeds)}
        run = partial(self.run, [*(output_names or ())], named, run_options)
        background.submit(run, callback, user_data)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: ort.RunOptions | None = None
    ) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding.session is not self:
            raise InputError("a binding must come from the io_binding() of the session that runs")
        if not iobinding.outputs:
            raise InputError("no output is bound")
        arguments = iobinding.outputs, iobinding.feeds, iobinding.receive
        call_stoppably(run_options, self._run, *arguments)

    def _run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        receive: _Receiver | None,
    ) -> list[Any]:
        shapes = self._shapes
        output_names = list(output_names) if output_names else None
        fast_path, names, chosen = shapes.last_call
        if fast_path and output_names in (None, names):
            # The fast path advances the variables at once, and `receive` might yet fail.
            if not receive or (output_names and not self._interface.variables):
                if (results := fast_path(input_feed)) is not None:
                    results = [results[k] for k in chosen] if output_names else results
                    return receive(output_names or (), results) if receive else results
        with in_file(self._model_path), self._profiler.watching("model_run"):
            chosen = positions_of(shapes.outputs, output_names or (), "output")
            ports, feeds = values.checked_feeds(shapes.inputs, self._interface.defaults, input_feed)
            updates, count = self._interface.updates, len(shapes.outputs)
            targets = values.updated_feeds(updates, ports, feeds)

            def deliver(computed: list[Any]) -> list[Any]:
                values.require_same_shapes(targets, computed[count:])
                results = [computed[k] for k in chosen or range(count)]
                names = output_names or [port.name for port in shapes.outputs]
                results = receive(names, results) if receive else results
                for target, contents in zip(targets, computed[count:]):
                    target[...] = contents
                return results

            outputs, results, fast_path = self._variables.run(self._variants, ports, feeds, deliver)
            shapes.outputs = outputs[:count]
            shapes.last_call = None if updates else fast_path, output_names, chosen
            return results

    def stream(
        self, carried: Mapping[str, str] | None = None, first: Mapping[str, Any] | None = None
    ) -> Stream:
        """Runs in which each input of `carried` is fed from that output of the run before.

        `first` has their values for the first run. A stream has variables of its own.
        """
        interface = replace(self._interface, inputs=self._shapes.inputs)
        with in_file(self._model_path):
            return Stream(self._variants, interface, self._model_path, carried or {}, first or {})

    def reset(self) -> None:
        """Let variables, recurrent state and seeded random numbers start again."""
        self._variables.reset()


def _caching(cache: object, model: object) -> bool | str:
    """A model in memory may have been decrypted there, so it stays there unless the caller says."""
    if cache is None:
        return isinstance(model, str | os.PathLike)
    if isinstance(cache, bool):
        return cache
    if not isinstance(cache, str | os.PathLike) or not (path := os.fsdecode(cache)):
        raise InputError(f"cache must be None, True, False or a folder, not {cache!r}")
    return path if path.startswith("~") else os.path.abspath(path)


def _copies(ports: Sequence[Port]) -> list[Port]:
    """Callers often fill in the dynamic sizes of a shape that they are given."""
    return [replace(port, shape=copy(port.shape)) for port in ports]


def _copy_into(buffers: Sequence[Any], names: Sequence[str], results: Sequence[Any]) -> list[Any]:
    """No buffer is written to unless all fit."""
    if not isinstance(buffers, list | tuple):
        raise InputError("out must be a list, with a buffer or None for each output")
    if len(buffers) != len(results):
        raise InputError(f"out must have {len(results)} buffers, not {len(buffers)}")
    views = [values.buffer_view(*each) for each in zip(names, results, buffers)]
    given = [(name, view) for name, view, x in zip(names, views, buffers) if x is not None]
    for (first, a), (second, b) in combinations(given, 2):
        if np.may_share_memory(a, b):
            raise InputError(f'the buffers for the outputs "{first}" and "{second}" overlap')
    for view, result in zip(views, results):
        if view is not result:
            view[...] = result
    return views
