"""Measures the most arithmetic that this machine can do, by a loop of multiplies and adds."""

import numpy as np

from lowerline.compiler import Compiler
from lowerline.dialects import signature
from lowerline.dialects.context import new_context
from lowerline.dialects.schedule import Dot
from lowerline.importers import mlir
from lowerline.support.cores import available_cores
from lowerline.support.target import HOST, runnable_target
from lowerline.tools.profile import profile

_SUMS = 12  # enough to hide the latency of two multipliers, and few enough for 16 registers
_STEPS, _TASKS_PER_THREAD = 4096, 64
_RUNS = 500  # of half a millisecond: some will have all the cores to themselves

_PROGRAM = """
builtin.module attributes {{ll.target = "{target}"}} {{
  func.func @main(%data: memref<{size}x{element}>) -> memref<{size}x{element}> {{
    %tasks = arith.constant {tasks} : index
    %cost = arith.constant 1000000000 : index
    %out = memref.alloc() : memref<{size}x{element}>
    ll.launch @multiply(%data, %out) tasks %tasks cost %cost
      : (memref<{size}x{element}>, memref<{size}x{element}>)
    func.return %out : memref<{size}x{element}>
  }}
  func.func private @multiply(%begin: index, %end: index, %thread: index,
                              %data: memref<?x{element}>, %out: memref<?x{element}>) {{
    %one = arith.constant 1 : index
    %steps = arith.constant {steps} : index
    %first = arith.muli %begin, %steps : index
    %last = arith.muli %end, %steps : index
    {loads}
    %totals:{sums} = scf.for %i = %first to %last step %one iter_args({firsts}) -> ({types}) {{
      {products}
      scf.yield {nexts} : {types}
    }}
    {stores}
    func.return
  }}
}}
"""


def measure_peak(cpu: str | None, threads: int, dot: Dot | None, is_paired: bool = False) -> float:
    """In operations a nanosecond, on float32 or with that dot product of integers."""
    target, element = runnable_target(cpu or HOST), "i32" if dot else "f32"
    tasks = _TASKS_PER_THREAD * (threads or available_cores())
    vector, buffer = f"vector<{target.lanes}x{element}>", f"memref<?x{element}>"
    multiply = f'll.dot "{dot}"{" paired" * is_paired}' if dot else "vector.fma"

    def each(text: str, separator: str = "\n") -> str:
        return separator.join(text.format(k=k, at=k * target.lanes) for k in range(_SUMS))

    text = _PROGRAM.format(
        target=target.name,
        element=element,
        size=(size := _SUMS * target.lanes),
        tasks=tasks,
        steps=_STEPS,
        sums=_SUMS,
        loads=each(
            "%at{k} = arith.constant {at} : index\n"
            f"%x{{k}} = vector.load %data[%at{{k}}] : {buffer}, {vector}"
        ),
        firsts=each("%sum{k} = %x{k}", ", "),
        types=each(vector, ", "),
        products=each(f"%next{{k}} = {multiply} %sum{{k}}, %x0, %sum{{k}} : {vector}"),
        nexts=each("%next{k}", ", "),
        stores=each(f"vector.store %totals#{{k}}, %out[%at{{k}}] : {buffer}, {vector}"),
    )
    module = mlir.parse(text.encode(), new_context())
    ports = signature.inputs_of(signature.entry_point(module))
    compiler = Compiler(module, "native", threads, cpu=cpu)
    (event,) = profile(compiler, ports, [np.zeros(size, ports[0].dtype)], _RUNS).events
    products = 1 if dot is None else 2 if dot is Dot.HALVES else 4
    return 2 * products * size * _STEPS * tasks / (event.end - event.start)
