"""The rule of each op, by domain, name and first opset."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from itertools import repeat
from typing import Any, TypeVar

from lowerline.support import plugins
from lowerline.support.errors import ModelError

ONNX = "ai.onnx"
NEWEST = 1 << 30
"""Later than any opset."""
_FORMATS = ("onnx", "ov", "tf", "tfl")

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    """`function(builder, *inputs, **attributes)` gives one result or a tuple of them."""

    function: Callable[..., Any]
    since: int
    built_in: bool
    host: bool = False
    """Whether the op runs in Python, because its values are not numbers."""
    specializes: str = ""
    """Which run-time values the op is compiled anew for, if any."""
    is_random: bool = False
    """Whether it may draw random numbers, so that two equal ops are not one."""
    is_from_plugin: bool = False
    is_installed: bool = False
    """Whether an installed plug-in brought it. Those load late, yet yield to the program's own."""

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def _positional(self) -> list[inspect.Parameter]:
        parameters = list(self._signature.parameters.values())[1:]
        return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]

    @cached_property
    def _fitting(self) -> set[tuple[int | str, ...]]:
        """The numbers of inputs, each with the names of attributes, that were bound before."""
        return set()

    def input_types(self) -> Iterator[Any]:
        """The annotation of each input; endless, if there may be any number."""
        for p in list(self._signature.parameters.values())[1:]:
            if p.kind == p.VAR_POSITIONAL:
                yield from repeat(p.annotation)
            elif p.kind == p.POSITIONAL_OR_KEYWORD:
                yield p.annotation

    def __call__(self, builder: Any, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        inputs = list(inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        if not self.built_in:
            rest = self._positional[len(inputs) :]
            inputs += [None for p in rest if p.default is p.empty and p.name not in attributes]
        if (form := (len(inputs), *attributes)) not in self._fitting:
            try:
                self._signature.bind(builder, *inputs, **attributes)
            except TypeError as error:
                raise ModelError(f"the inputs and attributes do not fit the op: {error}") from error
            self._fitting.add(form)
        return self.function(builder, *inputs, **attributes)


_rules: dict[tuple[str, str], list[Rule]] = {}


def _registrar(
    names: Sequence[str], domain: str, since: int, **fields: Any
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        plugin = None if fields["built_in"] else plugins.loading()
        origin = {"is_from_plugin": True, "is_installed": plugin.is_installed} if plugin else {}
        made = Rule(function, since, **origin, **fields)
        for name in names:
            rules = _rules.setdefault((domain or ONNX, name), [])
            rules.append(made)
            if plugin:
                plugin.undo.append(partial(rules.remove, made))
        return function

    return register


def rule(
    *names: str,
    domain: str = ONNX,
    since: int = 1,
    host: bool = False,
    specializes: str = "",
    random: bool = False,
) -> Callable[[_Function], _Function]:
    """Declare a built-in rule. The oldest one of an op also serves the opsets before it."""
    fields = {"host": host, "specializes": specializes, "is_random": random}
    return _registrar(names, domain, since, built_in=True, **fields)


def register_op(name: str, domain: str = ONNX, since: int = 1) -> Callable[[_Function], _Function]:
    """Give an op a meaning from opset `since` on. The last registration wins, over built-ins too.

    The function gets the builder, then the inputs (None for an absent one), then the attributes as
    keywords. It returns a tensor, or a tuple with None for each absent output.
    """
    if not isinstance(name, str):
        raise TypeError('register_op takes the op\'s name first: @register_op("Name", "domain")')
    return _registrar([name], domain, since, built_in=False)


@cache
def _load(package: str) -> None:
    root = import_module(f"lowerline.lowering.rules.{package}")
    for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
        import_module(module.name)


@cache
def load_rules(domain: str | None = None) -> None:
    """Import the built-in rules of one domain, or of all."""
    for package in _FORMATS if domain is None else [domain if domain in _FORMATS else "onnx"]:
        _load(package)


def find(domain: str, name: str, opset: int, built_in_first: bool = False) -> Rule | None:
    """The rule that applies. Composing asks for built-ins first, so that overrides can use them."""
    load_rules(domain)
    plugins.loaded()
    rules = _rules.get((domain or ONNX, name), [])
    if len(rules) == 1 and rules[0].built_in:  # as for most ops
        return rules[0]
    built_in = sorted((rule for rule in rules if rule.built_in), key=lambda rule: rule.since)
    own = built_in[:1] + [rule for rule in built_in if rule.since <= opset]
    added = [rule for rule in rules if not rule.built_in and rule.since <= opset]
    added.sort(key=lambda rule: not rule.is_installed)
    candidates = added + own if built_in_first else own + added
    return candidates[-1] if candidates else None


def is_op_supported(name: str, version: int = NEWEST, domain: str = ONNX) -> bool:
    return find(domain, name, version) is not None


def registered() -> Iterator[tuple[str, str, list[Rule]]]:
    """Each op's domain, name and rules."""
    load_rules()
    plugins.loaded()
    return ((*key, rules) for key, rules in sorted(_rules.items()) if rules)


def added_rules() -> list[tuple[str, str, Rule]]:
    """What `register_op` has added."""
    plugins.loaded()
    return [(*key, rule) for key, rules in _rules.items() for rule in rules if not rule.built_in]
