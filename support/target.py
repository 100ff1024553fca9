"""The CPUs that code is made for. Nothing else asks what the host is."""

import ctypes
from dataclasses import dataclass, replace
from functools import cache

from lowerline.support import plugins
from lowerline.support.errors import InputError
from lowerline.support.linux import require_native

HOST = "host"


@dataclass(frozen=True)
class DotInstruction:
    """It multiplies narrow integers, and sums neighbouring products into wider lanes."""

    signs: str
    """Of its factors, as `ll.dot` writes them."""
    sum_bits: int
    vector_bytes: int
    feature: str
    intrinsic: str
    """Under LLVM's name, less `llvm.`."""
    accumulates: bool = True
    """Whether it adds to a total, which is its first operand."""


_DOTS = [
    DotInstruction(signs, 32, size, feature, f"x86.avx512.{name}.{8 * size}")
    for signs, name in (("us", "vpdpbusd"), ("hh", "vpdpwssd"))
    for feature, sizes in (("avx512vnni", (16, 32, 64)), ("avxvnni", (16, 32)))
    for size in sizes
] + [
    DotInstruction("hh", 32, 64, "avx512bw", "x86.avx512.pmaddw.d.512", False),
    DotInstruction("hh", 32, 32, "avx2", "x86.avx2.pmadd.wd", False),
    DotInstruction("hh", 32, 16, "sse2", "x86.sse2.pmadd.wd", False),
    DotInstruction("us", 16, 64, "avx512bw", "x86.avx512.pmaddubs.w.512", False),
    DotInstruction("us", 16, 32, "avx2", "x86.avx2.pmadd.ub.sw", False),
    DotInstruction("us", 16, 16, "ssse3", "x86.ssse3.pmadd.ub.sw.128", False),
    DotInstruction("ss", 32, 16, "dotprod", "aarch64.neon.sdot.v4i32.v16i8"),
    DotInstruction("uu", 32, 16, "dotprod", "aarch64.neon.udot.v4i32.v16i8"),
    DotInstruction("us", 32, 16, "i8mm", "aarch64.neon.usdot.v4i32.v16i8"),
]
"""The better of two for the same job comes first."""


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    features: tuple[str, ...] = ()
    """The instructions that it has beyond its architecture's baseline, under LLVM's names."""
    tuning: str = "generic"
    """The CPU whose timings LLVM assumes."""
    l1_bytes: int = 32 << 10
    cached_bytes: int = 256 << 10
    """Of one operand, that stay in the second-level cache beside the others."""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else 16

    @property
    def lanes(self) -> int:
        """Of float32."""
        return self.vector_bytes // 4

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def family(self) -> str:
        """The latest one whose code it can run."""
        return [x.name for x in FAMILIES if not self.lacks(x)][-1]

    def dot(self, signs: str, sum_bits: int = 32, vector_bytes: int = 0) -> DotInstruction | None:
        """Its instruction for such factors, in either order; by default, on its widest vectors."""
        features, size = (*self.features, "sse2" * self.is_x86), vector_bytes or self.vector_bytes
        for x in (*plugins.added("instructions"), *_DOTS):
            if x.signs in (signs, signs[::-1]) and (x.sum_bits, x.vector_bytes) == (sum_bits, size):
                if x.feature in features and size <= self.vector_bytes:
                    return x
        return None

    def lacks(self, other: "Target") -> list[str]:
        """What it would need to run the other's code."""
        if self.is_x86 != other.is_x86:
            return [other.triple.partition("-")[0]]
        return [feature for feature in other.features if feature not in self.features]


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_SSE4 = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_AVX2 = (*_SSE4, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt")
_AVX512 = (*_AVX2, "avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl")

FAMILIES = {
    Target("sse", _X86): "x86-64",
    Target("sse4", _X86, _SSE4): "x86-64-v2 nehalem westmere silvermont goldmont tremont",
    Target("avx", _X86, (*_SSE4, "avx")): "sandybridge ivybridge btver2 bdver1 bdver2 bdver3",
    Target("avx2", _X86, _AVX2): "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3",
    Target("avx-vnni", _X86, (*_AVX2, "avxvnni")): "alderlake raptorlake meteorlake arrowlake "
    "arrowlake-s lunarlake pantherlake gracemont sierraforest grandridge clearwaterforest",
    Target("avx512", _X86, _AVX512): "x86-64-v4 skylake-avx512 cannonlake",
    Target("avx512-vnni", _X86, (*_AVX512, "avx512vnni")): "cascadelake cooperlake icelake-client "
    "icelake-server tigerlake rocketlake sapphirerapids emeraldrapids graniterapids znver4 znver5",
    Target("neon", _ARM): "cortex-a53 cortex-a57 cortex-a72 cortex-a73",
    Target("neon-dotprod", _ARM, ("dotprod",)): "cortex-a55 cortex-a75 cortex-a76 cortex-a77 "
    "cortex-a78 cortex-x1 neoverse-n1 apple-m1",
    Target("neon-i8mm", _ARM, ("dotprod", "i8mm")): "cortex-a510 cortex-a520 cortex-a710 "
    "cortex-a715 cortex-a720 cortex-x2 cortex-x3 cortex-x4 neoverse-n2 neoverse-n3 neoverse-v1 "
    "neoverse-v2 neoverse-v3 ampere1 apple-m2 apple-m3 apple-m4",
}
"""Each family, from the oldest on, with LLVM's names for its members."""

_TARGETS = {family.name: family for family in FAMILIES} | {
    name: replace(family, name=name, tuning=name)
    for family, members in FAMILIES.items()
    for name in members.split()
}
_RENAMED = {"zen5": "znver5"}  # in vector IR of format version 1

ARM_CAPABILITIES = {"dotprod": (16, 20), "i8mm": (26, 13)}
"""Where Linux tells of a feature: a key for `getauxval`, AT_HWCAP or AT_HWCAP2, and a bit."""


def _arm_features() -> list[str]:
    """LLVM does not look for these."""
    read = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
    return [name for name, (key, bit) in ARM_CAPABILITIES.items() if read(key) >> bit & 1]


@cache
def _host() -> Target:
    """It has all of this CPU's features, and the name of a target that has no others."""
    from llvmlite import binding

    triple = binding.get_process_triple()
    features = [name for name, has in binding.get_host_cpu_features().items() if has]
    if triple.startswith("aarch64") and "linux" in triple:
        features += _arm_features()
    host = Target(HOST, triple, tuple(dict.fromkeys(features)), binding.get_host_cpu_name())
    is_member = host.tuning in FAMILIES[_TARGETS[host.family]].split()
    return replace(host, name=host.tuning if is_member else host.family)


def find_target(name: str = HOST) -> Target:
    """A name may end in the features that plug-ins' instructions need, each after a `+`."""
    needed, (base, *more) = {x.feature for x in plugins.added("instructions")}, name.split("+")
    if name == HOST:
        host = _host()
        more = sorted(needed.intersection(host.features) - {*_TARGETS[host.name].features})
        return replace(host, name="+".join([host.name, *more])) if more else host
    if (target := _TARGETS.get(_RENAMED.get(base, base))) is None:
        families = ", ".join(family.name for family in FAMILIES)
        raise InputError(
            f'there is no CPU "{base}"; choose {HOST}, a family ({families}), '
            "or a name that opt-tool --list-cpus shows"
        )
    if unknown := [x for x in more if x not in needed]:
        raise InputError(f'no plug-in has an instruction that needs the feature "{unknown[0]}"')
    return replace(target, name=name, features=(*target.features, *more)) if more else target


def runnable_target(name: str = HOST) -> Target:
    """For code that is to run in this process."""
    require_native()
    target, host = find_target(name), _host()
    if missing := host.lacks(target):
        raise InputError(f'this CPU cannot run code for "{name}": it lacks {", ".join(missing)}')
    return replace(target, triple=host.triple)
