"""The run-time library's allocator, as LLVM text.

A context keeps the blocks that it has allocated. Later requests and calls reuse them, so a steady
model allocates nothing, and an early return leaks nothing. Capacities come in eight classes for
each power of two, and the context has a stack of free blocks for each class, its *bin*. So a
request takes the same time however many blocks there are.
"""

IDLE_CALLS = 100
"""A block that this many calls have not used is released."""

SETTINGS = {
    # The words of a block's header: its bin, the next free block there, the calls since it was
    # used, in the list of all blocks the next one and the word that points to this one, and its
    # size with the header.
    **{name: k for k, name in enumerate(("BIN", "BELOW", "IDLE", "NEXT", "LINK", "SIZE"))},
    "IDLE_CALLS": IDLE_CALLS,
    "LARGEST": 1 << 46,
    "HUGE_PAGE": 2 << 20,
}

TEXT = """
declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare i32 @madvise(ptr, i64, i32)
declare i32 @getpagesize()

; Takes a free block from the first of some bins that has one.
define internal ptr @pop(ptr %first, i64 %count) {
entry:
  br label %look
look:
  %k = phi i64 [0, %entry], [%k.1, %empty]
  %bin = getelementptr ptr, ptr %first, i64 %k
  %block = load ptr, ptr %bin
  %is.empty = icmp eq ptr %block, null
  br i1 %is.empty, label %empty, label %take
empty:
  %k.1 = add i64 %k, 1
  %more = icmp ult i64 %k.1, %count
  br i1 %more, label %look, label %none
none:
  ret ptr null
take:
  %below.at = getelementptr ptr, ptr %block, i64 $BELOW
  %below = load ptr, ptr %below.at
  store ptr %below, ptr %bin
  ret ptr %block
}

; Puts a block at the place that %link points to, in the list of all blocks.
define internal void @link(ptr %link, ptr %block) {
entry:
  store ptr %block, ptr %link
  %is.end = icmp eq ptr %block, null
  br i1 %is.end, label %done, label %back
back:
  %link.at = getelementptr ptr, ptr %block, i64 $LINK
  store ptr %link, ptr %link.at
  br label %done
done:
  ret void
}

define internal void @account(ptr %context, i64 %change) {
  %at = getelementptr i64, ptr %context, i64 $HELD_BYTES
  %held = load i64, ptr %at
  %changed = add i64 %held, %change
  store i64 %changed, ptr %at
  ret void
}

; The block's whole pages go to the system, since malloc may keep what is freed for ever.
define internal void @give_back(ptr %context, ptr %block) {
entry:
  %link.at = getelementptr ptr, ptr %block, i64 $LINK
  %link = load ptr, ptr %link.at
  %next.at = getelementptr ptr, ptr %block, i64 $NEXT
  %next = load ptr, ptr %next.at
  call void @link(ptr %link, ptr %next)
  %size.at = getelementptr i64, ptr %block, i64 $SIZE
  %size = load i64, ptr %size.at
  %change = sub i64 0, %size
  call void @account(ptr %context, i64 %change)
  %page.32 = call i32 @getpagesize()
  %page = zext i32 %page.32 to i64
  %page.mask = sub i64 0, %page
  %start = ptrtoint ptr %block to i64
  %end = add i64 %start, %size
  %before = sub i64 %start, 1
  %beyond = add i64 %before, %page
  %from = and i64 %beyond, %page.mask
  %to = and i64 %end, %page.mask
  %length = sub i64 %to, %from
  %has.pages = icmp sgt i64 %length, 0
  br i1 %has.pages, label %discard, label %done
discard:
  %pages = inttoptr i64 %from to ptr
  call i32 @madvise(ptr %pages, i64 %length, i32 $MADV_DONTNEED)
  br label %done
done:
  call void @free(ptr %block)
  ret void
}

; A free block serves if it is less than four times as large. If there is none, a new one takes the
; place of a free one that is at least half as large, which a growing tensor has left behind.
define ptr @ll_alloc(ptr %context, i64 %size, ptr %offered) {
entry:
  %is.offered = icmp ne ptr %offered, null
  %too.large = icmp ugt i64 %size, $LARGEST
  %is.settled = or i1 %is.offered, %too.large
  br i1 %is.settled, label %given, label %classify
given:
  ret ptr %offered
classify:
  %least = call i64 @llvm.umax.i64(i64 %size, i64 $ALIGNMENT)
  %last = sub i64 %least, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %last, i1 true)
  %shift = sub i64 60, %zeros
  %eighths = lshr i64 %last, %shift
  %octaves = shl i64 %shift, 3
  %class = add i64 %octaves, %eighths
  %bins = getelementptr ptr, ptr %context, i64 $BINS
  %bin = getelementptr ptr, ptr %bins, i64 %class
  %found = call ptr @pop(ptr %bin, i64 16)
  %is.found = icmp ne ptr %found, null
  br i1 %is.found, label %take, label %miss
miss:
  %smaller = getelementptr ptr, ptr %bin, i64 -8
  %outgrown = call ptr @pop(ptr %smaller, i64 8)
  %replaces = icmp ne ptr %outgrown, null
  br i1 %replaces, label %release, label %allocate
release:
  call void @give_back(ptr %context, ptr %outgrown)
  br label %allocate
allocate:
  %eighths.1 = add i64 %eighths, 1
  %capacity = shl i64 %eighths.1, %shift
  %is.huge = icmp uge i64 %capacity, $HUGE_PAGE
  %unit = select i1 %is.huge, i64 $HUGE_PAGE, i64 $ALIGNMENT
  %padded = add i64 %capacity, %unit
  %headed = add i64 %padded, $ALIGNMENT
  %unit.mask = sub i64 0, %unit
  %whole = and i64 %headed, %unit.mask
  %new = call ptr @aligned_alloc(i64 %unit, i64 %whole)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %given, label %allocated
allocated:
  br i1 %is.huge, label %advise, label %enlist
advise:
  call i32 @madvise(ptr %new, i64 %whole, i32 14)
  br label %enlist
enlist:
  store ptr %bin, ptr %new
  %size.at = getelementptr i64, ptr %new, i64 $SIZE
  store i64 %whole, ptr %size.at
  call void @account(ptr %context, i64 %whole)
  %head = getelementptr ptr, ptr %context, i64 $BLOCKS
  %first = load ptr, ptr %head
  %next.at = getelementptr ptr, ptr %new, i64 $NEXT
  call void @link(ptr %next.at, ptr %first)
  call void @link(ptr %head, ptr %new)
  br label %take
take:
  %taken = phi ptr [%found, %classify], [%new, %enlist]
  %idle.at = getelementptr i64, ptr %taken, i64 $IDLE
  store i64 0, ptr %idle.at
  %data = getelementptr i8, ptr %taken, i64 $ALIGNMENT
  ret ptr %data
}

define void @ll_free(ptr %data) {
  %block = getelementptr i8, ptr %data, i64 -$ALIGNMENT
  %bin = load ptr, ptr %block
  %top = load ptr, ptr %bin
  %below.at = getelementptr ptr, ptr %block, i64 $BELOW
  store ptr %top, ptr %below.at
  store ptr %block, ptr %bin
  ret void
}

; Has the next reset leave in use the block that %data points into, if there is one.
define internal void @retain(ptr %context, ptr %data) {
entry:
  %address = ptrtoint ptr %data to i64
  %head = getelementptr ptr, ptr %context, i64 $BLOCKS
  br label %test
test:
  %link = phi ptr [%head, %entry], [%next.at, %each]
  %block = load ptr, ptr %link
  %at.end = icmp eq ptr %block, null
  br i1 %at.end, label %done, label %each
each:
  %next.at = getelementptr ptr, ptr %block, i64 $NEXT
  %size.at = getelementptr i64, ptr %block, i64 $SIZE
  %size = load i64, ptr %size.at
  %start = ptrtoint ptr %block to i64
  %offset = sub i64 %address, %start
  %is.inside = icmp ult i64 %offset, %size
  br i1 %is.inside, label %mark, label %test
mark:
  %idle.at = getelementptr i64, ptr %block, i64 $IDLE
  store i64 -1, ptr %idle.at
  br label %done
done:
  ret void
}

; Frees all blocks but the retained ones, and gives back those that have long been unused; with
; %release, all.
define void @ll_reset(ptr %context, i1 %release) {
entry:
  %bins = getelementptr ptr, ptr %context, i64 $BINS
  %bytes = mul i64 $CLASSES, 8
  call void @llvm.memset.p0.i64(ptr %bins, i8 0, i64 %bytes, i1 false)
  %head = getelementptr ptr, ptr %context, i64 $BLOCKS
  %first = load ptr, ptr %head
  br label %test
test:
  %block = phi ptr [%first, %entry], [%next, %keep], [%next, %free], [%next, %give]
  %at.end = icmp eq ptr %block, null
  br i1 %at.end, label %done, label %each
each:
  %next.at = getelementptr ptr, ptr %block, i64 $NEXT
  %next = load ptr, ptr %next.at
  %idle.at = getelementptr i64, ptr %block, i64 $IDLE
  %idle = load i64, ptr %idle.at
  %idle.1 = add i64 %idle, 1
  store i64 %idle.1, ptr %idle.at
  %is.old = icmp sge i64 %idle, $IDLE_CALLS
  %goes = or i1 %release, %is.old
  br i1 %goes, label %give, label %keep
keep:
  %is.retained = icmp slt i64 %idle, 0
  br i1 %is.retained, label %test, label %free
free:
  %data = getelementptr i8, ptr %block, i64 $ALIGNMENT
  call void @ll_free(ptr %data)
  br label %test
give:
  call void @give_back(ptr %context, ptr %block)
  br label %test
done:
  ret void
}
"""
