"""`ll.dot` as LLVM text: the target's instruction, or else simpler dot products."""

from lowerline.native.emit.arithmetic import Code, Type, Value

_ONES = 0x0001_0001


def dot(code: Code, signs: str, sum_bits: int, a: Value, b: Value, total: Value) -> Value:
    """All values are vectors of i32, whatever they hold."""
    words, target = total.type, code.unit.target

    def seen_as(bits: int, x: Value) -> Value:
        return code.convert("bitcast", x, Type(f"i{bits}", words.lanes * 32 // bits))

    exact, size = signs.replace("n", "s"), 4 * words.lanes
    bits, total = 16 if signs == "hh" else 8, seen_as(sum_bits, total)
    if found := target.dot(exact, sum_bits, size):
        factors = [seen_as(bits, x) for x in ((a, b) if found.signs == exact else (b, a))]
        if found.accumulates:
            return code.call(words, f"llvm.{found.intrinsic}", total, *factors)
        sums = code.call(total.type, f"llvm.{found.intrinsic}", *factors)
        return seen_as(32, code.binary("add", total, sums))
    if "n" in signs:
        pairs = dot(code, exact, 16, a, b, words.constant(0))
        return dot(code, "hh", 32, pairs, words.constant(_ONES), total)
    if signs == "hh":
        wide = (code.convert("sext", seen_as(16, x), Type("i32", 2 * words.lanes)) for x in (a, b))
        products = code.binary("mul", *wide)
        even, odd = (code.shuffle(products, products, [*range(k, size // 2, 2)]) for k in (0, 1))
        return code.binary("add", total, code.binary("add", even, odd))
    for pair in zip(*(_halves(code, seen_as(16, x), sign) for x, sign in zip((a, b), signs))):
        if sum_bits == 16:
            total = code.binary("add", total, code.binary("mul", *pair))
        else:
            x, y = (seen_as(32, each) for each in pair)
            total = dot(code, "hh", 32, x, y, total)
    return seen_as(32, total)


def _halves(code: Code, x: Value, sign: str) -> list[Value]:
    """The low and the high byte of each 16-bit lane, widened."""
    shift = "lshr" if sign == "u" else "ashr"
    return [code.binary(shift, each, 8) for each in (code.binary("shl", x, 8), x)]
