"""Vector code with `ll.dot` in each of its forms, and what it must give."""

import numpy as np
from models import integers

FORMS = {  # and the rows of the input that are its factors; the last row has bytes from -64 to 64
    **{f'"{signs}"': (0, 1) for signs in ("ss", "su", "us", "uu", "hh")},
    **dict.fromkeys(['"nu"', '"su" paired'], (3, 1)),
    **dict.fromkeys(['"un"', '"us" paired'], (0, 3)),
}
TYPES = {"s": np.int8, "n": np.int8, "u": np.uint8, "h": np.int16}
WIDTH = 64


def launching(kernel, x, y):
    """A module whose only kernel reads `%x` and writes `%y`, which have these sizes and types."""
    flat = [f"memref<?x{each.partition('x')[2]}>" for each in (x, y)]
    return f"""builtin.module attributes {{ll.target = "sse"}} {{
      func.func @main(%x: memref<{x}>) -> memref<{y}> {{
        %one = arith.constant 1 : index
        %y = memref.alloc() : memref<{y}>
        ll.launch @kernel(%x, %y) tasks %one cost %one : (memref<{x}>, memref<{y}>)
        func.return %y : memref<{y}>
      }}
      func.func private @kernel(%a: index, %b: index, %c: index, %x: {flat[0]}, %y: {flat[1]}) {{
        %start = arith.constant 0 : index
        {kernel}
        func.return
      }}
    }}"""


def _rows():
    """The first lanes have the extremes, which an instruction that saturates gets wrong."""
    x = integers(np.int8, 4, 4 * WIDTH)
    x[3] = x[3].clip(-64, 64)
    x[0, :12], x[1, :12] = np.repeat([-1, -128, 0], 4), np.repeat([-128, -1, 0], 4)
    x[3, :8], x[:2, 9:12:2] = np.repeat([-64, 64], 4), -128
    return x.view(np.int32)


def _expected(form, lhs, rhs, total):
    sums = total.view(np.int16 if "paired" in form else np.int32)
    a, b = (x.view(TYPES[sign]).astype(np.int64) for x, sign in zip((lhs, rhs), form[1:]))
    return (sums + (a * b).reshape(len(sums), -1).sum(1)).astype(sums.dtype).view(np.int32)


def dot_products(lane_counts):
    """The module, its input and its output."""
    x, lines, results = _rows(), [], []
    for lanes in lane_counts:
        type = f"vector<{lanes}xi32>"
        for row in range(4):
            lines += [
                f"%at{lanes}_{row} = arith.constant {row * WIDTH} : index",
                f"%x{lanes}_{row} = vector.load %x[%at{lanes}_{row}] : memref<?xi32>, {type}",
            ]
        for form, factors in FORMS.items():
            rows, at = [*factors, 2], sum(map(len, results))
            lines += [
                f"%y{at} = ll.dot {form} {', '.join(f'%x{lanes}_{k}' for k in rows)} : {type}",
                f"%to{at} = arith.constant {at} : index",
                f"vector.store %y{at}, %y[%to{at}] : memref<?xi32>, {type}",
            ]
            results.append(_expected(form, *x[rows, :lanes]))
    y = np.concatenate(results)
    return launching("\n".join(lines), f"{x.size}xi32", f"{y.size}xi32"), x.ravel(), y
