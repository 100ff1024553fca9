"""A model and the run-time library as one object file, with the functions that C calls.

A model's handle is its context, with the buffer for messages after it. The inputs come as one
struct, and the results leave as one: for each tensor its pointer and then its sizes, as `abi` has
them in the context. The object file has one pool of threads, which all its handles share.
"""

import hashlib
import mmap
import os
import re
from collections.abc import Sequence
from string import Template

from lowerline.native import abi, jit, library
from lowerline.native.llvm import Translation
from lowerline.native.program import Image, build
from lowerline.support.ports import Port, format_shape

_MESSAGE_WORDS = 128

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

@pool = internal global [$MOST_THREADS x [$SLOT_WORDS x i64]] zeroinitializer, align $ALIGNMENT
@mode = private constant [3 x i8] c"rb\\00"

define i64 @go_on(i64 %request, ptr %context) {
  ret i64 1
}

define dso_local ptr @${NAME}_open(ptr %path, i32 %asked) {
entry:
  %file = call ptr @fopen(ptr %path, ptr @mode)
  %is.missing = icmp eq ptr %file, null
  br i1 %is.missing, label %fail, label %map
map:
  %descriptor = call i32 @fileno(ptr %file)
  %size = call i64 @lseek(i32 %descriptor, i64 0, i32 $SEEK_END)
  %weights = call ptr @mmap(ptr null, i64 $BYTES, i32 $READ, i32 $PRIVATE, i32 %descriptor, i64 0)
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
  %cores = call i64 @sysconf(i32 $CORES)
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
  ret ptr %context
unmap:
  call i32 @munmap(ptr %weights, i64 $BYTES)
  br label %fail
fail:
  ret ptr null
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
  br label %done
done:
  ret void
}

; Gives null, or the message for a status. No array is offered, so results are in the context.
define dso_local ptr @${NAME}_run(ptr %context, ptr %inputs, ptr %outputs) {
entry:
  %arrays = alloca [$ARRAYS x {ptr, ptr}]
  store [$ARRAYS x {ptr, ptr}] zeroinitializer, ptr %arrays
  %exchange = getelementptr i64, ptr %context, i64 $EXCHANGE
$UNPACK
  %status = call i64 @ll_call(ptr %context, ptr %arrays)
  %is.done = icmp eq i64 %status, $DONE
  %is.elsewhere = icmp eq i64 %status, $ELSEWHERE
  %succeeded = or i1 %is.done, %is.elsewhere
  br i1 %succeeded, label %deliver, label %explain
deliver:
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


def _string(name: str, text: str) -> str:
    data = text.replace("\0", " ").encode(errors="replace") + b"\0"
    spelled = "".join(f"\\{byte:02x}" for byte in data)
    return f'@{name} = private constant [{len(data)} x i8] c"{spelled}"'


def _formats(layout: abi.Layout) -> list[str]:
    """For `snprintf`: first the lack of memory, and then each check."""
    messages = ["cannot allocate a tensor of {} bytes", *(text for text, _ in layout.checks)]
    formats = [message.replace("%", "%%").replace("{}", "%lld") for message in messages]
    pointers = ", ".join(f"ptr @format{k}" for k in range(len(formats)))
    table = f"@formats = private constant [{len(formats)} x ptr] [{pointers}]"
    return [table, *(_string(f"format{k}", text) for k, text in enumerate(formats))]


def _unpack(inputs: Sequence[Port], ranks: Sequence[int]) -> tuple[list[str], list[str]]:
    """Code that checks the inputs' sizes and fills `%arrays`, and the constants that it needs."""
    code, word = [], 0
    constants = [f"@no_sizes = private constant [{max(ranks, default=0)} x i64] zeroinitializer"]

    def describe(k: int, data: str, sizes: str) -> None:
        for part, value in enumerate((data, sizes)):
            code.append(f"%at.{k}.{part} = getelementptr ptr, ptr %arrays, i64 {2 * k + part}")
            code.append(f"store ptr {value}, ptr %at.{k}.{part}")

    for k, port in enumerate(inputs):
        shape = port.shape or []
        message = f'the input "{port.name}" must have the shape {format_shape(shape)}'
        constants.append(_string(f"misfit{k}", message))
        for at in range(word, word + 2 + len(shape) - bool(shape)):
            code.append(f"%word.{k}.{at} = getelementptr i64, ptr %inputs, i64 {at}")
        code.append(f"%data.{k} = load ptr, ptr %word.{k}.{word}")
        describe(k, f"%data.{k}", f"%word.{k}.{word + 1}")
        for at, size in enumerate(shape, word + 1):
            relation, bound = ("eq", size) if isinstance(size, int) else ("sge", 0)
            code += [
                f"%size.{at} = load i64, ptr %word.{k}.{at}",
                f"%fits.{at} = icmp {relation} i64 %size.{at}, {bound}",
                f"br i1 %fits.{at}, label %good.{at}, label %bad.{at}",
                f"bad.{at}:\nret ptr @misfit{k}\ngood.{at}:",
            ]
        word += 1 + len(shape)
    for k in range(len(ranks)):
        describe(len(inputs) + k, "null", "@no_sizes")
    return code, constants


def standalone(translation: Translation, name: str, inputs: Sequence[Port]) -> Image:
    """Only `<name>_open`, `_run` and `_close` are visible, so several models link together.

    The weights end with a stamp, which keeps the code from reading those of another export.
    """
    layout = translation.layout
    digest = hashlib.sha256(translation.text.encode())
    for _, array in translation.constants:
        digest.update(array.tobytes())
    stamp, size = digest.digest()[:8], layout.weights + 3 * abi.ALIGNMENT
    ranks = [len(shape) for _, shape in layout.results]
    unpack, constants = _unpack(inputs, ranks)
    values = range(max([1, *(message.count("{}") for message, _ in layout.checks)]))
    message = abi.EXCHANGE + max(layout.exchanged, len(values))
    entry_points = Template(_ENTRY_POINTS).safe_substitute(
        NAME=name,
        BYTES=size,
        STAMP=int.from_bytes(stamp, "little", signed=True),
        SEEK_END=os.SEEK_END,
        READ=mmap.PROT_READ,
        PRIVATE=mmap.MAP_PRIVATE,
        CORES=os.sysconf_names["SC_NPROCESSORS_ONLN"],
        MESSAGE=message,
        MESSAGE_BYTES=8 * _MESSAGE_WORDS,
        HANDLE_WORDS=message + _MESSAGE_WORDS,
        ARRAYS=len(inputs) + len(ranks),
        RESULT_BYTES=8 * (len(ranks) + sum(ranks)),
        UNPACK="\n".join(unpack),
        LOAD_VALUES="\n".join(
            f"%value.{k}.at = getelementptr i64, ptr %exchange, i64 {k}\n"
            f"%value.{k} = load i64, ptr %value.{k}.at"
            for k in values
        ),
        VALUES="".join(f", i64 %value.{k}" for k in values),
    )
    model = re.sub(r"^declare .* @ll_\w+\(.*\n", "", translation.text, flags=re.MULTILINE)
    runtime = library.library_text(jit.is_x86(), entry_points)
    text = "\n".join([model, runtime, *constants, *_formats(layout)])
    text = re.sub(r"^define (?!internal|dso_local)", "define internal ", text, flags=re.MULTILINE)
    image = build(text, layout, translation.constants)
    weights = image.weights[:size]  # the stamp goes in the spare lines
    weights[-8:] = list(stamp)
    return Image(image.code, layout, weights)
