"""The CPUs that schedules are made for."""

from dataclasses import dataclass
from functools import cache

from lowerline.support.errors import InputError


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    triple: str
    has_dot: bool = False
    """Whether one instruction sums four products of an unsigned and a signed byte."""

    @property
    def lanes(self) -> int:
        """Of float32."""
        return self.vector_bytes // 4


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
TARGETS = {
    target.name: target
    for target in (
        Target("avx512-vnni", 64, 32, _X86, has_dot=True),
        Target("avx512", 64, 32, _X86),
        Target("avx2", 32, 16, _X86),
        Target("sse", 16, 16, _X86),
        Target("neon", 16, 32, _ARM),
    )
}
_RENAMED = {"zen5": "avx512-vnni"}  # in vector IR of format version 1


@cache
def _host() -> str:
    from llvmlite import binding

    if not binding.get_process_triple().startswith("x86"):
        return "neon"
    features = binding.get_host_cpu_features()
    tests = {"avx512vnni": "avx512-vnni", "avx512bw": "avx512", "avx2": "avx2"}
    return next((name for feature, name in tests.items() if features.get(feature)), "sse")


def find_target(name: str = "host") -> Target:
    name = _RENAMED.get(name, name)
    if name != "host" and name not in TARGETS:
        raise InputError(f'there is no target "{name}"; choose from host, {", ".join(TARGETS)}')
    return TARGETS[_host() if name == "host" else name]
