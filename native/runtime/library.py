"""The run-time library of compiled models, as LLVM text: callbacks and entry points."""

from string import Template

from lowerline.native import abi
from lowerline.native.runtime import arrays, float16, memory, pool, shortcut
from lowerline.support import linux
from lowerline.support.target import Target

_SETTINGS = {"CYCLES_PER_POLL": 100_000_000}

_TEXT = """
@ll_zeros = global [$ZERO_BYTES x i8] zeroinitializer, align $ALIGNMENT

define i1 @ll_call_back(ptr %context, i64 %request) {
  %at = getelementptr i64, ptr %context, i64 $CALLBACK
  %callback = load ptr, ptr %at
  %status = call i64 %callback(i64 %request, ptr %context)
  %succeeded = icmp eq i64 %status, 1
  ret i1 %succeeded
}

; Now and then, lets Python see a Ctrl-C or a terminate flag.
define i1 @ll_poll(ptr %context) {
entry:
  %at = getelementptr i64, ptr %context, i64 $BUDGET
  %budget = load i64, ptr %at
  %left = sub i64 %budget, 100
  %spent = icmp slt i64 %left, 0
  %renewed = select i1 %spent, i64 $CYCLES_PER_POLL, i64 %left
  store i64 %renewed, ptr %at
  br i1 %spent, label %ask, label %go
ask:
  %succeeded = call i1 @ll_call_back(ptr %context, i64 $POLL)
  ret i1 %succeeded
go:
  ret i1 true
}

; Runs a kernel, and gives whether to go on. Polling takes the GIL, so only a call that has a check
; does it here. That call runs a long kernel in slices, which all threads share evenly.
define zeroext i1 @ll_launch(ptr %context, ptr %kernel, ptr %arguments, i64 %tasks, i64 %cycles) {
entry:
  %check.at = getelementptr i64, ptr %context, i64 $CHECK
  %check = load ptr, ptr %check.at
  %has.check = icmp ne ptr %check, null
  %has.tasks = icmp sgt i64 %tasks, 0
  %polls = and i1 %has.check, %has.tasks
  br i1 %polls, label %cut, label %whole
whole:
  call void @launch(ptr %context, ptr %kernel, ptr %arguments, i64 0, i64 %tasks, i64 %cycles)
  ret i1 true
cut:
  %threads.at = getelementptr i64, ptr %context, i64 $ACTIVE_THREADS
  %threads = load i64, ptr %threads.at
  %rounded = udiv i64 %cycles, %tasks
  %each = call i64 @llvm.smax.i64(i64 %rounded, i64 1)
  %fitting = udiv i64 $CYCLES_PER_POLL, %each
  %share = call i64 @llvm.smax.i64(i64 %fitting, i64 1)
  %most = mul i64 %share, %threads
  br label %slice
slice:
  %first = phi i64 [0, %cut], [%next, %slice]
  %left = sub i64 %tasks, %first
  %count = call i64 @llvm.smin.i64(i64 %left, i64 %most)
  %cost = mul i64 %count, %each
  call void @launch(ptr %context, ptr %kernel, ptr %arguments, i64 %first, i64 %count, i64 %cost)
  %goes.on = call i1 @ll_poll(ptr %context)
  %next = add i64 %first, %count
  %has.more = icmp slt i64 %next, %tasks
  %again = and i1 %goes.on, %has.more
  br i1 %again, label %slice, label %done
done:
  ret i1 %goes.on
}

; Runs a model. One call at a time has the pool; others run alone.
define i64 @ll_call(ptr %context, ptr %arrays) {
entry:
  call void @ll_reset(ptr %context, i1 false)
  %pool.at = getelementptr i64, ptr %context, i64 $POOL
  %pool = load ptr, ptr %pool.at
  %threads.at = getelementptr i64, ptr %context, i64 $THREADS
  %threads = load i64, ptr %threads.at
  %wants = icmp sgt i64 %threads, 1
  %claim = zext i1 %wants to i64
  %busy = getelementptr i64, ptr %pool, i64 $BUSY
  %exchange = cmpxchg ptr %busy, i64 0, i64 %claim acquire monotonic
  %was.free = extractvalue {i64, i1} %exchange, 1
  %has.pool = and i1 %was.free, %wants
  br i1 %has.pool, label %gather, label %run
gather:
  %gathered = call i64 @grow(ptr %pool, i64 %threads)
  br label %run
run:
  %active = phi i64 [1, %entry], [%gathered, %gather]
  %active.at = getelementptr i64, ptr %context, i64 $ACTIVE_THREADS
  store i64 %active, ptr %active.at
  %main = load ptr, ptr %context
  %status = call i64 %main(ptr %context, ptr %arrays)
  br i1 %has.pool, label %release, label %done
release:
  store atomic i64 0, ptr %busy release, align 8
  br label %done
done:
  ret i64 %status
}
"""

_FOR_PYTHON = """
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyErr_Occurred()
declare ptr @PyObject_CallNoArgs(ptr)
declare i32 @PyContextVar_Get(ptr, ptr, ptr)
declare i32 @Py_IsNone(ptr)
declare i64 @PyList_Size(ptr)
declare ptr @PyList_GetItem(ptr, i64)

@one_integer = private constant [2 x i8] c"L\\00"

; The callback. An exception stays set, and is raised when the call returns. If Python is
; shutting down, a daemon thread ends here, where a callback made by ctypes could crash.
define i64 @ll_ask_python(i64 %request, ptr %context) {
entry:
  %state.at = getelementptr i64, ptr %context, i64 $THREAD_STATE
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %is.poll = icmp eq i64 %request, $POLL
  br i1 %is.poll, label %poll, label %host
poll:
  %earlier = call ptr @PyErr_Occurred()
  %is.first = icmp eq ptr %earlier, null
  br i1 %is.first, label %signals, label %done
signals:
  %error = call i32 @PyErr_CheckSignals()
  %is.quiet = icmp eq i32 %error, 0
  %check.at = getelementptr i64, ptr %context, i64 $CHECK
  %check = load ptr, ptr %check.at
  %has.check = icmp ne ptr %check, null
  %is.due = and i1 %is.quiet, %has.check
  br i1 %is.due, label %ask, label %done
ask:
  %answer = call ptr @PyObject_CallNoArgs(ptr %check)
  %has.answer = icmp ne ptr %answer, null
  call void @Py_DecRef(ptr %answer)
  br label %done
host:
  %function.at = getelementptr i64, ptr %context, i64 $HOST
  %function = load ptr, ptr %function.at
  %result = call ptr (ptr, ptr, ...)
    @PyObject_CallFunction(ptr %function, ptr @one_integer, i64 %request)
  %has.result = icmp ne ptr %result, null
  call void @Py_DecRef(ptr %result)
  br label %done
done:
  %succeeded = phi i1
    [false, %poll], [%is.quiet, %signals], [%has.answer, %ask], [%has.result, %host]
  call ptr @PyEval_SaveThread()
  %status = zext i1 %succeeded to i64
  ret i64 %status
}

define internal void @set_pair(ptr %pair, ptr %data, ptr %sizes) {
  store ptr %data, ptr %pair
  %sizes.at = getelementptr ptr, ptr %pair, i64 1
  store ptr %sizes, ptr %sizes.at
  ret void
}

; Notes a numpy array's data and sizes.
define internal void @unpack(ptr %pair, ptr %object) {
  %array = load %Array, ptr %object
  %data = extractvalue %Array %array, 2
  %sizes = extractvalue %Array %array, 4
  call void @set_pair(ptr %pair, ptr %data, ptr %sizes)
  ret void
}

; Runs a model without the GIL.
define i64 @ll_call_unlocked(ptr %context, ptr %arrays) {
  %variable.at = getelementptr i64, ptr %context, i64 $CHECK_VARIABLE
  %variable = load ptr, ptr %variable.at
  %check.at = getelementptr i64, ptr %context, i64 $CHECK
  call i32 @PyContextVar_Get(ptr %variable, ptr null, ptr %check.at)
  %value = load ptr, ptr %check.at
  %is.none = call i32 @Py_IsNone(ptr %value)
  %has.check = icmp eq i32 %is.none, 0
  %check = select i1 %has.check, ptr %value, ptr null
  store ptr %check, ptr %check.at
  %python = call ptr @PyEval_SaveThread()
  %state.at = getelementptr i64, ptr %context, i64 $THREAD_STATE
  store ptr %python, ptr %state.at
  %status = call i64 @ll_call(ptr %context, ptr %arrays)
  call void @PyEval_RestoreThread(ptr %python)
  call void @Py_DecRef(ptr %value)
  ret i64 %status
}

; A PyMethodDef of the stable ABI, with METH_O.
; A built-in function costs a tenth of a call through ctypes.
@name = private constant [4 x i8] c"run\\00"
@ll_run = global {ptr, ptr, i32, ptr} {ptr @name, ptr @run, i32 8, ptr null}

; Runs a model on a list of numpy arrays, and gives its status. %self is the context's address.
define internal ptr @run(ptr %self, ptr %list) {
entry:
  %context = call ptr @PyLong_AsVoidPtr(ptr %self)
  %count = call i64 @PyList_Size(ptr %list)
  %arrays = alloca {ptr, ptr}, i64 %count
  br label %test
test:
  %i = phi i64 [0, %entry], [%i.1, %unpack]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %unpack, label %unpacked
unpack:
  %item = call ptr @PyList_GetItem(ptr %list, i64 %i)
  %pair = getelementptr {ptr, ptr}, ptr %arrays, i64 %i
  call void @unpack(ptr %pair, ptr %item)
  %i.1 = add i64 %i, 1
  br label %test
unpacked:
  %status = call i64 @ll_call_unlocked(ptr %context, ptr %arrays)
  %error = call ptr @PyErr_Occurred()
  %has.raised = icmp ne ptr %error, null
  br i1 %has.raised, label %raise, label %return
raise:
  ret ptr null
return:
  %result = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %result
}
"""

EXPORTS = (
    "ll_alloc",
    "ll_free",
    "ll_reset",
    "ll_call_back",
    "ll_poll",
    "ll_launch",
    "ll_ask_python",
    "ll_call_unlocked",
    "ll_run",
    "ll_shortcut",
    "ll_stop",
    "ll_zeros",
    *float16.EXPORTS,
)


def library_text(
    target: Target, entry_points: str = arrays.TEXT + _FOR_PYTHON + shortcut.TEXT
) -> str:
    """`entry_points` may use the settings of the library and the names of `abi`, as in `$POOL`."""
    pause = "x86.sse2.pause()" if target.is_x86 else "aarch64.hint(i32 1)"
    names = vars(abi) | memory.SETTINGS | pool.SETTINGS | shortcut.SETTINGS | _SETTINGS
    text = memory.TEXT + pool.TEXT + float16.TEXT + _TEXT + entry_points
    return Template(text).substitute(names | linux.CONSTANTS, PAUSE=f"call void @llvm.{pause}")
