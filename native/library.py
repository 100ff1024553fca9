"""The run-time library of compiled models, as LLVM text: threads, calls back and entry points.

A launch puts a range of tasks, cut into pieces, in each thread's slot of the pool. One
takes its own pieces first, which keeps data in its cache, and then those of the others. So a worker
that sleeps or has no core delays nobody. Workers spin briefly, giving way to any other thread that
wants their core, and then sleep.
"""

from string import Template

from lowerline.native import abi, memory

MOST_THREADS = 256
SLOT_WORDS = 32
# The words of a slot. PENDING, ASLEEP and BUSY have cache lines of their own.
REMAINING, KERNEL, ARGUMENTS, BEGIN, END, PIECES, SLOTS, NUMBER = range(8)
PENDING, ASLEEP, CONDITION, BUSY = 8, 16, 17, 24  # only slot 0 is ever busy

_SETTINGS = {
    "CYCLES_PER_THREAD": 3000,  # less work than this is done sooner than handed over
    "CYCLES_PER_PIECE": 20000,
    "MOST_PIECES": 16,
    "SPINS": 20000,
    "SPINS_PER_YIELD": 512,
    "CYCLES_PER_POLL": 100_000_000,
}

_TEXT = """
declare i32 @sched_yield()
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)

define i1 @ll_call_back(ptr %context, i64 %request) {
  %at = getelementptr i64, ptr %context, i64 $CALLBACK
  %callback = load ptr, ptr %at
  %status = call i64 %callback(i64 %request, ptr %context)
  %succeeded = icmp eq i64 %status, 1
  ret i1 %succeeded
}

; Now and then, lets Python see a Ctrl-C.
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

; Runs pieces until none is left in any of the slots, beginning with slot %own.
define internal void @work(ptr %pool, i64 %own, i64 %slots) {
entry:
  br label %visit
visit:
  %step = phi i64 [0, %entry], [%step.1, %move]
  %sum = add i64 %own, %step
  %wrapped = sub i64 %sum, %slots
  %number = call i64 @llvm.umin.i64(i64 %sum, i64 %wrapped)
  %slot = getelementptr [$SLOT_WORDS x i64], ptr %pool, i64 %number
  br label %peek
peek:
  %seen = load atomic i64, ptr %slot monotonic, align 8
  %any = icmp sgt i64 %seen, 0
  br i1 %any, label %claim, label %move
claim:
  %remaining = atomicrmw sub ptr %slot, i64 1 acquire
  %claimed = icmp sgt i64 %remaining, 0
  br i1 %claimed, label %run, label %move
run:
  %job = load {i64, ptr, ptr, i64, i64, i64}, ptr %slot
  %kernel = extractvalue {i64, ptr, ptr, i64, i64, i64} %job, $KERNEL
  %arguments = extractvalue {i64, ptr, ptr, i64, i64, i64} %job, $ARGUMENTS
  %begin = extractvalue {i64, ptr, ptr, i64, i64, i64} %job, $BEGIN
  %end = extractvalue {i64, ptr, ptr, i64, i64, i64} %job, $END
  %pieces = extractvalue {i64, ptr, ptr, i64, i64, i64} %job, $PIECES
  %length = sub i64 %end, %begin
  %piece = sub i64 %pieces, %remaining
  %piece.1 = add i64 %piece, 1
  %from = call i64 @share(i64 %begin, i64 %length, i64 %piece, i64 %pieces)
  %to = call i64 @share(i64 %begin, i64 %length, i64 %piece.1, i64 %pieces)
  call void %kernel(i64 %from, i64 %to, i64 %own, ptr %arguments)
  %pending = getelementptr i64, ptr %slot, i64 $PENDING
  atomicrmw sub ptr %pending, i64 1 release
  br label %peek
move:
  %step.1 = add i64 %step, 1
  %more = icmp ult i64 %step.1, %slots
  br i1 %more, label %visit, label %done
done:
  ret void
}

define internal i64 @share(i64 %begin, i64 %length, i64 %part, i64 %parts) {
  %scaled = mul i64 %length, %part
  %offset = udiv i64 %scaled, %parts
  %position = add i64 %begin, %offset
  ret i64 %position
}

; A signal that comes just before the wait is lost. That costs one launch this worker's help.
define internal ptr @worker(ptr %slot) {
entry:
  %mutex = alloca [8 x i64]
  %own.at = getelementptr i64, ptr %slot, i64 $NUMBER
  %own = load i64, ptr %own.at
  %back = sub i64 0, %own
  %pool = getelementptr [$SLOT_WORDS x i64], ptr %slot, i64 %back
  %asleep = getelementptr i64, ptr %slot, i64 $ASLEEP
  %condition = getelementptr i64, ptr %slot, i64 $CONDITION
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_mutex_lock(ptr %mutex)
  br label %spin
spin:
  %spins = phi i64 [0, %entry], [%spins.1, %wait], [%spins.1, %yield], [0, %start], [0, %wake]
  %remaining = load atomic i64, ptr %slot acquire, align 8
  %any = icmp sgt i64 %remaining, 0
  br i1 %any, label %start, label %wait
start:
  %slots.at = getelementptr i64, ptr %slot, i64 $SLOTS
  %slots = load atomic i64, ptr %slots.at monotonic, align 8
  call void @work(ptr %pool, i64 %own, i64 %slots)
  br label %spin
wait:
  $PAUSE
  %spins.1 = add i64 %spins, 1
  %turn = urem i64 %spins.1, $SPINS_PER_YIELD
  %goes.on = icmp ne i64 %turn, 0
  br i1 %goes.on, label %spin, label %yield
yield:
  call i32 @sched_yield()
  %patient = icmp ult i64 %spins, $SPINS
  br i1 %patient, label %spin, label %doze
doze:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %late = load atomic i64, ptr %slot seq_cst, align 8
  %is.wanted = icmp sgt i64 %late, 0
  br i1 %is.wanted, label %wake, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %wake
wake:
  store atomic i64 0, ptr %asleep monotonic, align 8
  br label %spin
}

; Gives how many threads there are to use, which is fewer if the system refuses some. Only the call
; that has the pool makes it grow, and so never while buffers are sized for its threads.
define internal i64 @grow(ptr %pool, i64 %wanted) {
entry:
  %id = alloca i64
  %workers.at = getelementptr i64, ptr %pool, i64 $WORKERS
  br label %test
test:
  %workers = load i64, ptr %workers.at
  %number = add i64 %workers, 1
  %more = icmp slt i64 %number, %wanted
  br i1 %more, label %start, label %done
start:
  %slot = getelementptr [$SLOT_WORDS x i64], ptr %pool, i64 %number
  %number.at = getelementptr i64, ptr %slot, i64 $NUMBER
  store i64 %number, ptr %number.at
  %error = call i32 @pthread_create(ptr %id, ptr null, ptr @worker, ptr %slot)
  %runs = icmp eq i32 %error, 0
  br i1 %runs, label %started, label %done
started:
  %thread = load i64, ptr %id
  call i32 @pthread_detach(i64 %thread)
  store i64 %number, ptr %workers.at
  br label %test
done:
  %threads = call i64 @llvm.smin.i64(i64 %number, i64 %wanted)
  ret i64 %threads
}

define void @ll_launch(ptr %context, ptr %kernel, ptr %arguments, i64 %tasks, i64 %cycles) {
entry:
  %budget.at = getelementptr i64, ptr %context, i64 $BUDGET
  %budget = load i64, ptr %budget.at
  %budget.1 = sub i64 %budget, %cycles
  store i64 %budget.1, ptr %budget.at
  %threads.at = getelementptr i64, ptr %context, i64 $ACTIVE_THREADS
  %threads = load i64, ptr %threads.at
  %worth = udiv i64 %cycles, $CYCLES_PER_THREAD
  %wanted = call i64 @llvm.smin.i64(i64 %tasks, i64 %worth)
  %slots = call i64 @llvm.smin.i64(i64 %wanted, i64 %threads)
  %shared = icmp sgt i64 %slots, 1
  br i1 %shared, label %split, label %alone
alone:
  %any = icmp sgt i64 %tasks, 0
  br i1 %any, label %direct, label %done
direct:
  call void %kernel(i64 0, i64 %tasks, i64 0, ptr %arguments)
  br label %done
split:
  %pool.at = getelementptr i64, ptr %context, i64 $POOL
  %pool = load ptr, ptr %pool.at
  %all.pieces = udiv i64 %cycles, $CYCLES_PER_PIECE
  %few.pieces = call i64 @llvm.smin.i64(i64 %all.pieces, i64 %tasks)
  %each = udiv i64 %few.pieces, %slots
  %bounded = call i64 @llvm.smin.i64(i64 %each, i64 $MOST_PIECES)
  %pieces = call i64 @llvm.smax.i64(i64 %bounded, i64 1)
  br label %post
post:
  %after = phi i64 [%slots, %split], [%number, %posted]
  %number = sub i64 %after, 1
  %slot = getelementptr [$SLOT_WORDS x i64], ptr %pool, i64 %number
  %begin = call i64 @share(i64 0, i64 %tasks, i64 %number, i64 %slots)
  %end = call i64 @share(i64 0, i64 %tasks, i64 %after, i64 %slots)
  %job.0 = insertvalue {ptr, ptr, i64, i64, i64, i64} poison, ptr %kernel, 0
  %job.1 = insertvalue {ptr, ptr, i64, i64, i64, i64} %job.0, ptr %arguments, 1
  %job.2 = insertvalue {ptr, ptr, i64, i64, i64, i64} %job.1, i64 %begin, 2
  %job.3 = insertvalue {ptr, ptr, i64, i64, i64, i64} %job.2, i64 %end, 3
  %job.4 = insertvalue {ptr, ptr, i64, i64, i64, i64} %job.3, i64 %pieces, 4
  %job = insertvalue {ptr, ptr, i64, i64, i64, i64} %job.4, i64 %slots, 5
  %pending = getelementptr i64, ptr %slot, i64 $PENDING
  store atomic i64 %pieces, ptr %pending monotonic, align 8
  %job.at = getelementptr i64, ptr %slot, i64 $KERNEL
  store {ptr, ptr, i64, i64, i64, i64} %job, ptr %job.at
  store atomic i64 %pieces, ptr %slot release, align 8
  %asleep.at = getelementptr i64, ptr %slot, i64 $ASLEEP
  %asleep = load atomic i64, ptr %asleep.at monotonic, align 8
  %sleeps = icmp ne i64 %asleep, 0
  br i1 %sleeps, label %wake, label %posted
wake:
  %condition = getelementptr i64, ptr %slot, i64 $CONDITION
  call i32 @pthread_cond_signal(ptr %condition)
  br label %posted
posted:
  %last = icmp eq i64 %number, 0
  br i1 %last, label %help, label %post
help:
  call void @work(ptr %pool, i64 0, i64 %slots)
  br label %await
await:
  %awaited = phi i64 [0, %help], [%awaited.1, %advance], [%awaited, %wait], [%awaited, %yield]
  %spins = phi i64 [0, %help], [0, %advance], [%spins.1, %wait], [0, %yield]
  %open.at = getelementptr [$SLOT_WORDS x i64], ptr %pool, i64 %awaited, i64 $PENDING
  %open = load atomic i64, ptr %open.at acquire, align 8
  %finished = icmp eq i64 %open, 0
  br i1 %finished, label %advance, label %wait
wait:
  $PAUSE
  %spins.1 = add i64 %spins, 1
  %patient = icmp ult i64 %spins, 2000
  br i1 %patient, label %await, label %yield
yield:
  call i32 @sched_yield()
  br label %await
advance:
  %awaited.1 = add i64 %awaited, 1
  %more = icmp ult i64 %awaited.1, %slots
  br i1 %more, label %await, label %done
done:
  ret void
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

@one_integer = private constant [2 x i8] c"L\\00"

; The callback. An exception stays set, and ctypes raises it when the call returns. If Python is
; shutting down, a daemon thread ends here, where a callback made by ctypes could crash.
define i64 @ll_ask_python(i64 %request, ptr %context) {
entry:
  %state.at = getelementptr i64, ptr %context, i64 $THREAD_STATE
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %is.poll = icmp eq i64 %request, $POLL
  br i1 %is.poll, label %poll, label %host
poll:
  %error = call i32 @PyErr_CheckSignals()
  %is.quiet = icmp eq i32 %error, 0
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
  %succeeded = phi i1 [%is.quiet, %poll], [%has.result, %host]
  call ptr @PyEval_SaveThread()
  %status = zext i1 %succeeded to i64
  ret i64 %status
}

; Runs a model on a Python list of numpy arrays.
define i64 @ll_run(ptr %context, ptr %list) {
entry:
  %header = load {i64, ptr, i64, ptr}, ptr %list
  %count = extractvalue {i64, ptr, i64, ptr} %header, 2
  %items = extractvalue {i64, ptr, i64, ptr} %header, 3
  %arrays = alloca {ptr, ptr}, i64 %count
  br label %test
test:
  %i = phi i64 [0, %entry], [%i.1, %unpack]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %unpack, label %unpacked
unpack:
  %item.at = getelementptr ptr, ptr %items, i64 %i
  %item = load ptr, ptr %item.at
  %array = load {i64, ptr, ptr, i32, ptr}, ptr %item
  %data = extractvalue {i64, ptr, ptr, i32, ptr} %array, 2
  %sizes = extractvalue {i64, ptr, ptr, i32, ptr} %array, 4
  %data.at = getelementptr {ptr, ptr}, ptr %arrays, i64 %i, i32 0
  %sizes.at = getelementptr {ptr, ptr}, ptr %arrays, i64 %i, i32 1
  store ptr %data, ptr %data.at
  store ptr %sizes, ptr %sizes.at
  %i.1 = add i64 %i, 1
  br label %test
unpacked:
  %python = call ptr @PyEval_SaveThread()
  %state.at = getelementptr i64, ptr %context, i64 $THREAD_STATE
  store ptr %python, ptr %state.at
  %status = call i64 @ll_call(ptr %context, ptr %arrays)
  call void @PyEval_RestoreThread(ptr %python)
  ret i64 %status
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
    "ll_run",
)


def library_text(is_x86: bool, entry_points: str = _FOR_PYTHON) -> str:
    """`entry_points` may use the names of this module and of `abi`, as in `$POOL`."""
    pause = "call void @llvm.x86.sse2.pause()" if is_x86 else "call void @llvm.aarch64.hint(i32 1)"
    names = vars(abi) | globals() | memory.SETTINGS | _SETTINGS
    return Template(memory.TEXT + _TEXT + entry_points).substitute(names, PAUSE=pause)
