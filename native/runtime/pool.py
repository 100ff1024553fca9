"""The run-time library's work-stealing thread pool, as LLVM text.

A launch puts a range of tasks, cut into pieces, in each thread's slot of the pool. A thread takes
its own pieces first, which keeps data in its cache, and then steals from the others. So a worker
that sleeps or has no core delays nobody. Workers spin briefly, yielding to any other thread that
wants their core, and then sleep.
"""

MOST_THREADS = 256
SLOT_WORDS = 32

SETTINGS = {
    "MOST_THREADS": MOST_THREADS,
    "SLOT_WORDS": SLOT_WORDS,
    # The words of a slot. PENDING, ASLEEP and BUSY have cache lines of their own.
    **{name: k for k, name in enumerate("REMAINING KERNEL ARGUMENTS BEGIN END PIECES".split())},
    **{"SLOTS": 6, "NUMBER": 7, "PENDING": 8, "ASLEEP": 16, "CONDITION": 17, "STOP": 23},
    **{"BUSY": 24, "HANDLE": 26},  # only slot 0 is ever busy
    "CYCLES_PER_THREAD": 3000,  # less work than this is not worth waking a thread for
    "CYCLES_PER_PIECE": 20000,
    "MOST_PIECES": 16,
    "SPINS": 20000,
    "SPINS_PER_YIELD": 512,
}

TEXT = """
declare i32 @sched_yield()
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @sigfillset(ptr)
declare i32 @sigdelset(ptr, i32)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)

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
  %later = sub i64 %remaining, 1
  %from = call i64 @cut(i64 %begin, i64 %end, i64 %remaining, i64 %pieces)
  %to = call i64 @cut(i64 %begin, i64 %end, i64 %later, i64 %pieces)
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

define internal i64 @share(i64 %length, i64 %part, i64 %parts) {
  %scaled = mul i64 %length, %part
  %position = udiv i64 %scaled, %parts
  ret i64 %position
}

; Where the last %left pieces start. They shrink to about one task, so that threads end together.
define internal i64 @cut(i64 %begin, i64 %end, i64 %left, i64 %pieces) {
  %length = sub i64 %end, %begin
  %spare = sub i64 %length, %pieces
  %linear = call i64 @share(i64 %spare, i64 %left, i64 %pieces)
  %square = call i64 @share(i64 %linear, i64 %left, i64 %pieces)
  %tasks = add i64 %square, %left
  %position = sub i64 %end, %tasks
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
  %stop.at = getelementptr i64, ptr %slot, i64 $STOP
  %condition = getelementptr i64, ptr %slot, i64 $CONDITION
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_mutex_lock(ptr %mutex)
  br label %spin
spin:
  %spins = phi i64 [0, %entry], [%spins.1, %wait], [%spins.1, %stay], [0, %start], [0, %wake]
  %remaining = load atomic i64, ptr %slot acquire, align 8
  %any = icmp sgt i64 %remaining, 0
  br i1 %any, label %start, label %wait
start:
  %slots.at = getelementptr i64, ptr %slot, i64 $SLOTS
  %slots = load atomic i64, ptr %slots.at monotonic, align 8
  %arguments.at = getelementptr i64, ptr %slot, i64 $ARGUMENTS
  %arguments = load atomic ptr, ptr %arguments.at monotonic, align 8
  call void @llvm.prefetch(ptr %arguments, i32 0, i32 3, i32 1)
  call void @work(ptr %pool, i64 %own, i64 %slots)
  br label %spin
wait:
  $PAUSE
  %spins.1 = add i64 %spins, 1
  %turn = urem i64 %spins.1, $SPINS_PER_YIELD
  %goes.on = icmp ne i64 %turn, 0
  br i1 %goes.on, label %spin, label %yield
yield:
  %stop = load atomic i64, ptr %stop.at monotonic, align 8
  %stops = icmp ne i64 %stop, 0
  br i1 %stops, label %end, label %stay
stay:
  call i32 @sched_yield()
  %patient = icmp ult i64 %spins, $SPINS
  br i1 %patient, label %spin, label %doze
doze:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %late = load atomic i64, ptr %slot seq_cst, align 8
  %late.stop = load atomic i64, ptr %stop.at seq_cst, align 8
  %either = call i64 @llvm.smax.i64(i64 %late, i64 %late.stop)
  %is.wanted = icmp sgt i64 %either, 0
  br i1 %is.wanted, label %wake, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %wake
wake:
  store atomic i64 0, ptr %asleep monotonic, align 8
  br label %spin
end:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret ptr null
}

; Starts a worker that takes no signal but its own faults, since the program's threads may be
; waiting for the others. A thread inherits the mask of the one that starts it.
define internal i32 @start(ptr %slot) {
  %blocked = alloca [16 x i64]
  %usual = alloca [16 x i64]
  call i32 @sigfillset(ptr %blocked)
  call i32 @sigdelset(ptr %blocked, i32 $SIGBUS)
  call i32 @sigdelset(ptr %blocked, i32 $SIGFPE)
  call i32 @sigdelset(ptr %blocked, i32 $SIGILL)
  call i32 @sigdelset(ptr %blocked, i32 $SIGSEGV)
  call i32 @pthread_sigmask(i32 $SIG_SETMASK, ptr %blocked, ptr %usual)
  %handle = getelementptr i64, ptr %slot, i64 $HANDLE
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %slot)
  call i32 @pthread_sigmask(i32 $SIG_SETMASK, ptr %usual, ptr null)
  ret i32 %error
}

; Gives how many threads there are to use, which is fewer if the system refuses some. Only the call
; that has the pool makes it grow, and so never while buffers are sized for its threads.
define internal i64 @grow(ptr %pool, i64 %wanted) {
entry:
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
  %error = call i32 @start(ptr %slot)
  %runs = icmp eq i32 %error, 0
  br i1 %runs, label %started, label %done
started:
  store i64 %number, ptr %workers.at
  br label %test
done:
  %threads = call i64 @llvm.smin.i64(i64 %number, i64 %wanted)
  ret i64 %threads
}

; Runs so many tasks, from the first on.
define internal void @launch(
  ptr %context, ptr %kernel, ptr %arguments, i64 %first, i64 %tasks, i64 %cycles
) {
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
  %limit = add i64 %first, %tasks
  call void %kernel(i64 %first, i64 %limit, i64 0, ptr %arguments)
  br label %done
split:
  %pool.at = getelementptr i64, ptr %context, i64 $POOL
  %pool = load ptr, ptr %pool.at
  %all.pieces = udiv i64 %cycles, $CYCLES_PER_PIECE
  %few.pieces = call i64 @llvm.smin.i64(i64 %all.pieces, i64 %tasks)
  %each = udiv i64 %few.pieces, %slots
  %bounded = call i64 @llvm.smin.i64(i64 %each, i64 $MOST_PIECES)
  %pieces = call i64 @llvm.smax.i64(i64 %bounded, i64 1)
  %is.whole = icmp eq i64 %pieces, 1
  br label %post
post:
  %after = phi i64 [%slots, %split], [%number, %posted]
  %number = sub i64 %after, 1
  %slot = getelementptr [$SLOT_WORDS x i64], ptr %pool, i64 %number
  %from = call i64 @share(i64 %tasks, i64 %number, i64 %slots)
  %to = call i64 @share(i64 %tasks, i64 %after, i64 %slots)
  %begin = add i64 %first, %from
  %end = add i64 %first, %to
  %last = icmp eq i64 %number, 0
  %keeps = and i1 %last, %is.whole
  br i1 %keeps, label %own, label %offer
own:
  call void %kernel(i64 %begin, i64 %end, i64 0, ptr %arguments)
  br label %help
offer:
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

; Ends and joins the workers, unless a call has the pool. The next call starts new ones.
define void @ll_stop(ptr %pool) {
entry:
  %busy = getelementptr i64, ptr %pool, i64 $BUSY
  %workers.at = getelementptr i64, ptr %pool, i64 $WORKERS
  %exchange = cmpxchg ptr %busy, i64 0, i64 1 acquire monotonic
  %was.free = extractvalue {i64, i1} %exchange, 1
  br i1 %was.free, label %test, label %done
test:
  %number = load i64, ptr %workers.at
  %any = icmp sgt i64 %number, 0
  br i1 %any, label %tell, label %release
tell:
  %slot = getelementptr [$SLOT_WORDS x i64], ptr %pool, i64 %number
  %stop = getelementptr i64, ptr %slot, i64 $STOP
  store atomic i64 1, ptr %stop seq_cst, align 8
  br label %look
look:
  %asleep.at = getelementptr i64, ptr %slot, i64 $ASLEEP
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %sleeps = icmp ne i64 %asleep, 0
  br i1 %sleeps, label %wake, label %join
wake:
  %condition = getelementptr i64, ptr %slot, i64 $CONDITION
  call i32 @pthread_cond_signal(ptr %condition)
  call i32 @sched_yield()
  br label %look
join:
  %handle.at = getelementptr i64, ptr %slot, i64 $HANDLE
  %handle = load i64, ptr %handle.at
  call i32 @pthread_join(i64 %handle, ptr null)
  store i64 0, ptr %stop
  %fewer = sub i64 %number, 1
  store i64 %fewer, ptr %workers.at
  br label %test
release:
  store atomic i64 0, ptr %busy release, align 8
  br label %done
done:
  ret void
}
"""
