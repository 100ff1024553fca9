"""A model and the run-time library as one object file, with the functions that C calls.

A model's handle is its context, followed by the reason why this CPU cannot run it, if any, and by
the buffer for messages and the variables. The inputs come as one struct, and the results leave as
one: for each tensor its pointer and then its sizes, as `abi` has them in the context. Variables are
described so too, and lie among the weights or in the results of the last run that succeeded. The
object file has one pool of threads for all its handles. Only the model's own code needs more than
a baseline CPU.
"""

import hashlib
import re
from collections.abc import Sequence
from itertools import chain
from string import Template

import numpy as np

from lowerline.native import abi
from lowerline.native.emit.llvm import Translation
from lowerline.native.runtime import features, library, objects, pool
from lowerline.native.runtime.program import Image
from lowerline.native.weights import Weights, copy_weights
from lowerline.support.ports import Port, format_shape
from lowerline.support.workers import Workers

_MESSAGE_WORDS, _MOST_SIZE = 128, 1 << 40

_ENTRY_POINTS = """
declare ptr @calloc(i64, i64)
declare ptr @fopen(ptr, ptr)
declare i32 @fileno(ptr)
declare i32 @fclose(ptr)
declare i64 @lseek(i32, i64, i32)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @munmap(ptr, i64)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare i64 @sysconf(i32)
declare i32 @pthread_atfork(ptr, ptr, ptr)

@pool = internal global [$MOST_THREADS x [$SLOT_WORDS x i64]] zeroinitializer, align $ALIGNMENT
@models = internal global i64 0
@watches.forks = internal global i64 0
@mode = private constant [4 x i8] c"rbe\\00"

; A child has none of its parent's workers. Its first run starts its own.
define void @after_fork() {
  call void @llvm.memset.p0.i64(ptr @pool, i8 0, i64 $POOL_BYTES, i1 false)
  ret void
}

define i64 @go_on(i64 %request, ptr %context) {
  ret i64 1
}

define dso_local ptr @${NAME}_open(ptr %path, i32 %asked) {
entry:
  %has.no.path = icmp eq ptr %path, null
  br i1 %has.no.path, label %fail, label %open
open:
  %file = call ptr @fopen(ptr %path, ptr @mode)
  %is.missing = icmp eq ptr %file, null
  br i1 %is.missing, label %fail, label %map
map:
  %descriptor = call i32 @fileno(ptr %file)
  %size = call i64 @lseek(i32 %descriptor, i64 0, i32 $SEEK_END)
  %weights = call ptr @mmap(
    ptr null, i64 $BYTES, i32 $PROT_READ, i32 $MAP_PRIVATE, i32 %descriptor, i64 0)
  call i32 @fclose(ptr %file)
  %is.unmapped = icmp eq ptr %weights, inttoptr (i64 -1 to ptr)
  br i1 %is.unmapped, label %fail, label %measure
measure:
  %is.whole = icmp eq i64 %size, $BYTES
  br i1 %is.whole, label %identify, label %unmap
identify:
  %end = getelementptr i8, ptr %weights, i64 $BYTES
  %stamp.at = getelementptr i64, ptr %end, i64 -1
  %stamp = load i64, ptr %stamp.at
  %is.ours = icmp eq i64 %stamp, $STAMP
  br i1 %is.ours, label %allocate, label %unmap
allocate:
  %context = call ptr @calloc(i64 $HANDLE_WORDS, i64 8)
  %is.null = icmp eq ptr %context, null
  br i1 %is.null, label %unmap, label %fill
fill:
  %cores = call i64 @sysconf(i32 $SC_NPROCESSORS_ONLN)
  %given = sext i32 %asked to i64
  %is.given = icmp sgt i64 %given, 0
  %chosen = select i1 %is.given, i64 %given, i64 %cores
  %threads = call i64 @llvm.smin.i64(i64 %chosen, i64 $MOST_THREADS)
  %main.at = getelementptr i64, ptr %context, i64 $MAIN
  store ptr @main, ptr %main.at
  %weights.at = getelementptr i64, ptr %context, i64 $WEIGHTS
  store ptr %weights, ptr %weights.at
  %callback.at = getelementptr i64, ptr %context, i64 $CALLBACK
  store ptr @go_on, ptr %callback.at
  %pool.at = getelementptr i64, ptr %context, i64 $POOL
  store ptr @pool, ptr %pool.at
  %threads.at = getelementptr i64, ptr %context, i64 $THREADS
  store i64 %threads, ptr %threads.at
  %refusal = call ptr @first_missing()
  %refusal.at = getelementptr i64, ptr %context, i64 $REFUSAL
  store ptr %refusal, ptr %refusal.at
  call void @${NAME}_reset(ptr %context)
  atomicrmw add ptr @models, i64 1 seq_cst
  %watched = atomicrmw xchg ptr @watches.forks, i64 1 seq_cst
  %is.first = icmp eq i64 %watched, 0
  br i1 %is.first, label %watch, label %done
watch:
  call i32 @pthread_atfork(ptr null, ptr null, ptr @after_fork)
  br label %done
done:
  ret ptr %context
unmap:
  call i32 @munmap(ptr %weights, i64 $BYTES)
  br label %fail
fail:
  ret ptr null
}

define dso_local void @${NAME}_reset(ptr %context) {
entry:
  %is.null = icmp eq ptr %context, null
  br i1 %is.null, label %done, label %start
start:
  %weights.at = getelementptr i64, ptr %context, i64 $WEIGHTS
  %weights = load ptr, ptr %weights.at
  %variables = getelementptr i64, ptr %context, i64 $VARIABLES
$START
  br label %done
done:
  ret void
}

define dso_local void @${NAME}_close(ptr %context) {
entry:
  %is.null = icmp eq ptr %context, null
  br i1 %is.null, label %done, label %release
release:
  call void @ll_reset(ptr %context, i1 true)
  %weights.at = getelementptr i64, ptr %context, i64 $WEIGHTS
  %weights = load ptr, ptr %weights.at
  call i32 @munmap(ptr %weights, i64 $BYTES)
  call void @free(ptr %context)
  %models = atomicrmw sub ptr @models, i64 1 seq_cst
  %was.last = icmp eq i64 %models, 1
  br i1 %was.last, label %stop, label %done
stop:
  call void @ll_stop(ptr @pool)
  br label %done
done:
  ret void
}

; Gives null, or the message for a status. Nothing is preallocated: results are in the context.
define dso_local ptr @${NAME}_run(ptr %context, ptr %inputs, ptr %outputs) {
entry:
  %arrays = alloca [$ARRAYS x {ptr, ptr}]
  store [$ARRAYS x {ptr, ptr}] zeroinitializer, ptr %arrays
$REQUIRE_POINTERS
  %refusal.at = getelementptr i64, ptr %context, i64 $REFUSAL
  %refusal = load ptr, ptr %refusal.at
  %can.run = icmp eq ptr %refusal, null
  br i1 %can.run, label %unpack, label %refuse
refuse:
  ret ptr %refusal
unpack:
  %exchange = getelementptr i64, ptr %context, i64 $EXCHANGE
  %variables = getelementptr i64, ptr %context, i64 $VARIABLES
$UNPACK
  %status = call i64 @ll_call(ptr %context, ptr %arrays)
  %is.done = icmp eq i64 %status, $DONE
  %is.elsewhere = icmp eq i64 %status, $ELSEWHERE
  %succeeded = or i1 %is.done, %is.elsewhere
  br i1 %succeeded, label %deliver, label %explain
deliver:
  %next = getelementptr i8, ptr %exchange, i64 $RESULT_BYTES
$REQUIRE_NEXT
  call void @llvm.memcpy.p0.p0.i64(ptr %variables, ptr %next, i64 $VARIABLE_BYTES, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %outputs, ptr %exchange, i64 $RESULT_BYTES, i1 false)
  ret ptr null
explain:
  %check = call i64 @llvm.smax.i64(i64 %status, i64 0)
  %format.at = getelementptr ptr, ptr @formats, i64 %check
  %format = load ptr, ptr %format.at
  %message = getelementptr i64, ptr %context, i64 $MESSAGE
$LOAD_VALUES
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 $MESSAGE_BYTES, ptr %format$VALUES)
  ret ptr %message
}
"""


class _Strings:
    """The constants that hold messages."""

    def __init__(self) -> None:
        self.definitions: list[str] = []

    def __call__(self, text: str) -> str:
        name = f"@string{len(self.definitions)}"
        data = text.replace("\0", " ").encode(errors="replace") + b"\0"
        spelled = "".join(f"\\{byte:02x}" for byte in data)
        self.definitions.append(f'{name} = private constant [{len(data)} x i8] c"{spelled}"')
        return name


def _formats(layout: abi.Layout, string: _Strings) -> str:
    """The `snprintf` formats of errors: out of memory first, and then each check."""
    messages = ["cannot allocate a tensor of {} bytes", *(text for text, _ in layout.checks)]
    formats = [message.replace("%", "%%").replace("{}", "%lld") for message in messages]
    pointers = ", ".join(f"ptr {string(text)}" for text in formats)
    return f"@formats = private constant [{len(formats)} x ptr] [{pointers}]"


def _require(name: str, condition: str, message: str) -> str:
    """Code that returns the message unless the instruction `condition` gives true."""
    branch = f"br i1 %holds.{name}, label %good.{name}, label %bad.{name}"
    return f"%holds.{name} = {condition}\n{branch}\nbad.{name}:\nret ptr {message}\ngood.{name}:"


def _require_pointers(has_inputs: bool, string: _Strings) -> str:
    arguments = {"context": "model", "outputs": "outputs"} | (
        {"inputs": "inputs"} if has_inputs else {}
    )
    return "\n".join(
        _require(name, f"icmp ne ptr %{name}, null", string(f'the argument "{spelled}" is null'))
        for name, spelled in arguments.items()
    )


def _checked(struct: str, ports: Sequence[Port], what: str, string: _Strings) -> str:
    """Code that checks the tensors of a struct. For each `k`, it defines `%<struct>.data.<k>` and
    `%<struct>.sizes.<k>`."""
    code, word = [], 0
    for k, port in enumerate(ports):
        shape, is_empty, name = port.shape or [], "false", f"{struct}.data.{k}"
        misfit = string(f'the {what} "{port.name}" must have the shape {format_shape(shape)}')
        code.append(f"%{struct}.sizes.{k} = getelementptr i64, ptr %{struct}, i64 {word + 1}")
        for axis, size in enumerate(shape):
            relation, bound = ("eq", size) if isinstance(size, int) else ("ule", _MOST_SIZE)
            at = f"{struct}.{k}.{axis}"
            code += [
                f"%word.{at} = getelementptr i64, ptr %{struct}.sizes.{k}, i64 {axis}",
                f"%size.{at} = load i64, ptr %word.{at}",
                _require(f"size.{at}", f"icmp {relation} i64 %size.{at}, {bound}", misfit),
                f"%is.zero.{at} = icmp eq i64 %size.{at}, 0",
                f"%is.empty.{at} = or i1 %is.zero.{at}, {is_empty}",
            ]
            is_empty = f"%is.empty.{at}"
        no_data = string(f'the data of the {what} "{port.name}" are null')
        code += [
            f"%{name}.at = getelementptr i64, ptr %{struct}, i64 {word}",
            f"%{name} = load ptr, ptr %{name}.at",
            f"%has.{name} = icmp ne ptr %{name}, null",
            _require(name, f"or i1 %has.{name}, {is_empty}", no_data),
        ]
        word += 1 + len(shape)
    return "\n".join(code)


def _unpack(
    inputs: Sequence[Port], variables: Sequence[Port], results: int, string: _Strings
) -> str:
    """Code that checks the arguments and fills `%arrays`. Each may lie in an earlier result."""
    code, pairs = [], []
    for struct, ports in (("inputs", inputs), ("variables", variables)):
        code.append(_checked(struct, ports, struct[:-1], string))
        pairs += [(f"%{struct}.data.{k}", f"%{struct}.sizes.{k}") for k in range(len(ports))]
    code += [f"call void @retain(ptr %context, ptr {data})" for data, _ in pairs]
    for k, value in enumerate(chain(*pairs, *[("null", "@no_sizes")] * results)):
        code += [
            f"%at.{k} = getelementptr ptr, ptr %arrays, i64 {k}",
            f"store ptr {value}, ptr %at.{k}",
        ]
    return "\n".join(code)


def _start(translation: Translation, contents: Sequence[np.ndarray]) -> str:
    """Add the variables' first contents to the weights, and give code that points at them."""
    code, words, layout = [], [], translation.layout
    for k, array in enumerate(contents):
        code.append(f"%first.{k} = getelementptr i8, ptr %weights, i64 {layout.weights}")
        words += [f"ptr %first.{k}", *(f"i64 {size}" for size in array.shape)]
        translation.constants.append((layout.weights, array))
        layout.weights += -(-array.nbytes // abi.ALIGNMENT) * abi.ALIGNMENT
    for k, word in enumerate(words):
        code += [
            f"%at.{k} = getelementptr i64, ptr %variables, i64 {k}",
            f"store {word}, ptr %at.{k}",
        ]
    return "\n".join(code)


def standalone(
    translation: Translation,
    name: str,
    inputs: Sequence[Port],
    variables: Sequence[Port],
    first: Sequence[np.ndarray],
) -> Image:
    """Only `<name>_open`, `_run`, `_reset` and `_close` are visible, so models link together.

    The weights end with a stamp, which keeps the code from reading those of another export.
    """
    layout, start = translation.layout, _start(translation, first)
    kept = sum(1 + x.ndim for x in first)
    digest = hashlib.sha256((translation.text + start).encode())
    for _, array in translation.constants:
        digest.update(array.tobytes())
    stamp, size = digest.digest()[:8], layout.weights + 3 * abi.ALIGNMENT
    ranks = [len(shape) for _, shape in layout.results]
    string, target = _Strings(), translation.target
    values = range(max([1, *(message.count("{}") for message, _ in layout.checks)]))
    refusal = abi.EXCHANGE + max(layout.exchanged, len(values))
    entry_points = Template(_ENTRY_POINTS).safe_substitute(
        NAME=name,
        BYTES=size,
        STAMP=int.from_bytes(stamp, "little", signed=True),
        POOL_BYTES=8 * pool.MOST_THREADS * pool.SLOT_WORDS,
        REFUSAL=refusal,
        MESSAGE=refusal + 1,
        MESSAGE_BYTES=8 * _MESSAGE_WORDS,
        VARIABLES=refusal + 1 + _MESSAGE_WORDS,
        HANDLE_WORDS=refusal + 1 + _MESSAGE_WORDS + kept,
        ARRAYS=len(inputs) + len(variables) + len(ranks),
        RESULT_BYTES=8 * (len(ranks) + sum(ranks) - kept),
        VARIABLE_BYTES=8 * kept,
        START=start,
        REQUIRE_NEXT=_checked("next", variables, "variable", string),
        REQUIRE_POINTERS=_require_pointers(bool(inputs), string),
        UNPACK=_unpack(inputs, variables, len(ranks), string),
        LOAD_VALUES="\n".join(
            f"%value.{k}.at = getelementptr i64, ptr %exchange, i64 {k}\n"
            f"%value.{k} = load i64, ptr %value.{k}.at"
            for k in values
        ),
        VALUES="".join(f", i64 %value.{k}" for k in values),
    )
    model = re.sub(r"^(declare .* )?@ll_\w+.*\n", "", translation.text, flags=re.MULTILINE)
    lacks = "this CPU lacks {}, which the export uses; export it with another --cpu"
    entry_points += features.first_missing(
        {x: string(lacks.format(x)) for x in target.features[::-1]}
    )
    parts = [
        model,
        library.library_text(target, entry_points),
        f"@no_sizes = private constant [{max(ranks, default=0)} x i64] zeroinitializer",
        _formats(layout, string),
    ]
    text = "\n".join([*parts, *string.definitions])
    text = re.sub(r"^define (?!internal|dso_local)", "define internal ", text, flags=re.MULTILINE)
    text = text.replace("@ll_zeros = global", "@ll_zeros = internal global")
    with Workers() as workers:
        weights = copy_weights(layout, translation.constants, workers).data[:size]
    weights[-8:] = list(stamp)  # in the padding
    return Image(objects.compile_object(text, target.triple), layout, Weights(weights, ()))
