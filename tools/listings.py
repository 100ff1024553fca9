"""`--list-ops`, `--list-passes` and `--list-cpus`."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

from xdsl.passes import ModulePass

from lowerline.lowering import pipeline
from lowerline.lowering.rules import registry
from lowerline.support.target import FAMILIES, HOST, find_target


def list_ops() -> None:
    for domain, name, rules in registry.registered():
        marks = ["host"] * any(rule.host for rule in rules)
        marks += ["specializes"] * any(rule.specializes for rule in rules)
        print(f"{domain:26}{name}" + "".join(f"  ({mark})" for mark in marks))


def list_passes(available: Mapping[str, Callable[[], type[ModulePass]]]) -> None:
    for pass_class in pipeline.PASSES:
        print(f"{pass_class.name:28}{(pass_class.__doc__ or '').splitlines()[0]}")
        if options := _options(pass_class):
            print(f"{'':28}{options}")
    print("\nFrom xDSL and plug-ins:")
    for name in sorted(available.keys() - {pass_class.name for pass_class in pipeline.PASSES}):
        try:
            print(name + _options(available[name]()))
        except ImportError as error:
            print(f"{name} (needs {error.name})")


def _options(pass_class: Any) -> str:
    """As `-p` takes them, with their defaults."""
    known = fields(pass_class) if is_dataclass(pass_class) else ()
    options = (f"{x.name.replace('_', '-')}={_default(x)}" for x in known if x.init)
    return f"{{{listed}}}" if (listed := " ".join(options)) else ""


def _default(option: Field[Any]) -> str:
    factory = option.default_factory
    value = option.default if factory is MISSING else factory()
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "..."
    if value is MISSING or value is None:
        return "REQUIRED" if value is MISSING else "..."
    return str(value).lower() if isinstance(value, bool) else str(value)


def list_cpus() -> None:
    print(f"{HOST:14}{find_target().name}")
    for family, members in FAMILIES.items():
        indents = {"initial_indent": f"{family.name:14}", "subsequent_indent": " " * 14}
        print(textwrap.fill(members, 100, break_on_hyphens=False, **indents))  # pyright: ignore
