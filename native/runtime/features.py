"""LLVM text that tests a CPU for the instructions that an export uses."""

from lowerline.support.target import ARM_CAPABILITIES

# Each feature of an x86 family has a leaf of CPUID, a register and a bit.
_EAX, _EBX, _ECX, _EXTENDED = 0, 1, 2, 0x8000_0001
_FEATURES = {
    "avx512f": (7, _EBX, 16),
    "avx512dq": (7, _EBX, 17),
    "avx512cd": (7, _EBX, 28),
    "avx512bw": (7, _EBX, 30),
    "avx512vl": (7, _EBX, 31),
    "avx512vnni": (7, _ECX, 11),
    "avxvnni": (7, _EAX, 4),
    "avx2": (7, _EBX, 5),
    "avx": (1, _ECX, 28),
    "fma": (1, _ECX, 12),
    "f16c": (1, _ECX, 29),
    "bmi": (7, _EBX, 3),
    "bmi2": (7, _EBX, 8),
    "lzcnt": (_EXTENDED, _ECX, 5),
    "sse4.2": (1, _ECX, 20),
    "sse4.1": (1, _ECX, 19),
    "popcnt": (1, _ECX, 23),
    "ssse3": (1, _ECX, 9),
    "sse3": (1, _ECX, 0),
}
_SUBLEAVES = {"avxvnni": 1}
"""One that leaf 7 lacks gives zeros."""
_STATES = {"avx": 0x06, "avx512f": 0xE6}
"""The bits of XCR0 that say that the system saves a feature's registers."""

_X86_QUERIES = """
define internal i32 @cpuid(i32 %leaf, i32 %subleaf, i32 %register) {
  %all = call {i32, i32, i32, i32}
    asm "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 %leaf, i32 %subleaf)
  %memory = alloca {i32, i32, i32, i32}
  store {i32, i32, i32, i32} %all, ptr %memory
  %at = getelementptr i32, ptr %memory, i32 %register
  %bits = load i32, ptr %at
  ret i32 %bits
}

; A leaf beyond the CPU's last one gives the numbers of another.
define internal i1 @has_bit(i32 %leaf, i32 %register, i32 %bit, i32 %subleaf) {
  %range = and i32 %leaf, u0x80000000
  %last = call i32 @cpuid(i32 %range, i32 0, i32 0)
  %exists = icmp ule i32 %leaf, %last
  %bits = call i32 @cpuid(i32 %leaf, i32 %subleaf, i32 %register)
  %shifted = lshr i32 %bits, %bit
  %is.set = trunc i32 %shifted to i1
  %has = and i1 %exists, %is.set
  ret i1 %has
}

define internal i1 @has_state(i32 %wanted) {
entry:
  %has.xgetbv = call i1 @has_bit(i32 1, i32 2, i32 27, i32 0)
  br i1 %has.xgetbv, label %ask, label %none
ask:
  %state = call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)
  %found = and i32 %state, %wanted
  %has = icmp eq i32 %found, %wanted
  ret i1 %has
none:
  ret i1 false
}
"""

_ARM_QUERIES = """
declare i64 @getauxval(i64)

define internal i1 @has_capability(i64 %key, i64 %bit) {
  %bits = call i64 @getauxval(i64 %key)
  %shifted = lshr i64 %bits, %bit
  %has = trunc i64 %shifted to i1
  ret i1 %has
}
"""


def _tests(name: str) -> list[str]:
    if name in ARM_CAPABILITIES:
        return ["has_capability(i64 {}, i64 {})".format(*ARM_CAPABILITIES[name])]
    numbers = *_FEATURES[name], _SUBLEAVES.get(name, 0)
    test = "has_bit(i32 {}, i32 {}, i32 {}, i32 {})".format(*numbers)
    return [test, f"has_state(i32 {_STATES[name]})"] if name in _STATES else [test]


def first_missing(messages: dict[str, str]) -> str:
    """`ptr @first_missing()`, which gives the constant for a feature that is missing, or null."""
    code, result = [], "null"
    for name, message in reversed(messages.items()):
        for test in _tests(name):
            k = len(code)
            code.append(f"%has.{k} = call i1 @{test}")
            code.append(f"%missing.{k} = select i1 %has.{k}, ptr {result}, ptr {message}")
            result = f"%missing.{k}"
    lines = ["define internal ptr @first_missing() {", *code, f"ret ptr {result}", "}"]
    queries = _X86_QUERIES if messages.keys() <= _FEATURES.keys() else _ARM_QUERIES
    return queries * bool(messages) + "\n".join(lines)
