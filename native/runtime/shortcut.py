"""Repeats a call with feeds of the same types and shapes, as LLVM text.

Checking feeds and making results in Python would take twice as long as a small model does. This
code holds the GIL except while the model runs, and leaves all but the usual case to Python.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SMALL_BYTES = 64 << 10
"""A context that holds no more needs no watching."""


class Shortcut(NamedTuple):
    """What the code works with."""

    feeds: tuple[tuple[str, np.dtype, np.ndarray], ...]
    """A name, an element type and int64 sizes. Those of a feed itself could change meanwhile."""
    results: tuple[tuple[tuple[int, ...], np.dtype], ...]
    take_context: Callable[[], Any]
    """Raises if none is idle."""
    idle_contexts: list[Any]
    watched: dict[Any, Any]
    """While there are such contexts, Python must count each call."""
    finish: Callable[[Any, int, list[np.ndarray]], Any]
    """Takes the context, the status and the results, after a call that did anything unusual."""
    otherwise: Callable[[Any], Any]
    """Takes the feeds in any other case."""
    dict_type: type = dict
    array_type: type = np.ndarray
    empty: Callable[..., np.ndarray] = np.empty
    address: str = "address"
    """The attribute of a context."""


SETTINGS = {"SMALL_BYTES": SMALL_BYTES} | {x.upper(): k for k, x in enumerate(Shortcut._fields)}

TEXT = """
declare i64 @PyDict_Size(ptr)
declare ptr @PyDict_GetItem(ptr, ptr)
declare i64 @PyTuple_Size(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyTuple_New(i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyList_New(i64)
declare i32 @PyList_SetItem(ptr, i64, ptr)
declare i32 @PyList_Append(ptr, ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_CallObject(ptr, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyObject_Type(ptr)
declare void @PyErr_Clear()
declare void @Py_IncRef(ptr)
declare i32 @memcmp(ptr, ptr, i64)

define internal i1 @has_type(ptr %self, ptr %object, i64 %field) {
  %given = call ptr @PyObject_Type(ptr %object)
  %wanted = call ptr @PyTuple_GetItem(ptr %self, i64 %field)
  %is.same = icmp eq ptr %given, %wanted
  call void @Py_DecRef(ptr %given)
  ret i1 %is.same
}

; Whether a feed is as expected, and contiguous. If so, %pair gets its data and its sizes.
define internal i1 @matches(ptr %self, ptr %feed, ptr %expected, ptr %pair) {
entry:
  %is.missing = icmp eq ptr %feed, null
  br i1 %is.missing, label %no, label %type
type:
  %is.array = call i1 @has_type(ptr %self, ptr %feed, i64 $ARRAY_TYPE)
  br i1 %is.array, label %kind, label %no
kind:
  %dtype = call ptr @PyTuple_GetItem(ptr %expected, i64 1)
  %shape.at = call ptr @PyTuple_GetItem(ptr %expected, i64 2)
  %shape = load %Array, ptr %shape.at
  %sizes = extractvalue %Array %shape, 2
  %rank.at = extractvalue %Array %shape, 4
  %rank = load i64, ptr %rank.at
  %given = load %Array, ptr %feed
  %data = extractvalue %Array %given, 2
  %given.rank.32 = extractvalue %Array %given, 3
  %given.rank = zext i32 %given.rank.32 to i64
  %given.sizes = extractvalue %Array %given, 4
  %given.dtype = extractvalue %Array %given, 7
  %flags = extractvalue %Array %given, 8
  %is.contiguous = trunc i32 %flags to i1
  %has.dtype = icmp eq ptr %given.dtype, %dtype
  %has.rank = icmp eq i64 %given.rank, %rank
  %has.both = and i1 %has.dtype, %has.rank
  %fits = and i1 %has.both, %is.contiguous
  br i1 %fits, label %compare, label %no
compare:
  call void @set_pair(ptr %pair, ptr %data, ptr %sizes)
  %bytes = shl i64 %rank, 3
  %difference = call i32 @memcmp(ptr %given.sizes, ptr %sizes, i64 %bytes)
  %is.same = icmp eq i32 %difference, 0
  ret i1 %is.same
no:
  ret i1 false
}

; Fills %pairs from the feeds, and a tuple that keeps them alive. Gives whether all are as expected.
define internal i1 @take_feeds(ptr %self, ptr %feeds, ptr %kept, ptr %pairs, i64 %count) {
entry:
  %all = call ptr @PyTuple_GetItem(ptr %self, i64 $FEEDS)
  br label %test
test:
  %k = phi i64 [0, %entry], [%k.1, %keep]
  %more = icmp ult i64 %k, %count
  br i1 %more, label %look, label %done
look:
  %expected = call ptr @PyTuple_GetItem(ptr %all, i64 %k)
  %name = call ptr @PyTuple_GetItem(ptr %expected, i64 0)
  %feed = call ptr @PyDict_GetItem(ptr %feeds, ptr %name)
  %pair = getelementptr {ptr, ptr}, ptr %pairs, i64 %k
  %matches = call i1 @matches(ptr %self, ptr %feed, ptr %expected, ptr %pair)
  br i1 %matches, label %keep, label %done
keep:
  call void @Py_IncRef(ptr %feed)
  call i32 @PyTuple_SetItem(ptr %kept, i64 %k, ptr %feed)
  %k.1 = add i64 %k, 1
  br label %test
done:
  %has.all = icmp eq i64 %k, %count
  ret i1 %has.all
}

; Fills a list with new arrays, and %pairs from those. Gives whether there was memory for all.
define internal i1 @make_results(ptr %self, ptr %results, ptr %pairs, i64 %count) {
entry:
  %all = call ptr @PyTuple_GetItem(ptr %self, i64 $RESULTS)
  %empty = call ptr @PyTuple_GetItem(ptr %self, i64 $EMPTY)
  br label %test
test:
  %k = phi i64 [0, %entry], [%k.1, %keep]
  %more = icmp ult i64 %k, %count
  br i1 %more, label %make, label %done
make:
  %expected = call ptr @PyTuple_GetItem(ptr %all, i64 %k)
  %result = call ptr @PyObject_CallObject(ptr %empty, ptr %expected)
  %is.made = icmp ne ptr %result, null
  br i1 %is.made, label %keep, label %done
keep:
  call i32 @PyList_SetItem(ptr %results, i64 %k, ptr %result)
  %pair = getelementptr {ptr, ptr}, ptr %pairs, i64 %k
  call void @unpack(ptr %pair, ptr %result)
  %k.1 = add i64 %k, 1
  br label %test
done:
  %has.all = icmp eq i64 %k, %count
  ret i1 %has.all
}

; Runs the model in a context, whose reference it takes. Gives a new reference, or raises.
@finish_format = private constant [4 x i8] c"OLO\\00"
define internal ptr @run_in(ptr %self, ptr %owner, ptr %pairs, ptr %results) {
entry:
  %attribute = call ptr @PyTuple_GetItem(ptr %self, i64 $ADDRESS)
  %address = call ptr @PyObject_GetAttr(ptr %owner, ptr %attribute)
  %context = call ptr @PyLong_AsVoidPtr(ptr %address)
  call void @Py_DecRef(ptr %address)
  %status = call i64 @ll_call_unlocked(ptr %context, ptr %pairs)
  %error = call ptr @PyErr_Occurred()
  %has.raised = icmp ne ptr %error, null
  br i1 %has.raised, label %done, label %look
look:
  %held.at = getelementptr i64, ptr %context, i64 $HELD_BYTES
  %held = load i64, ptr %held.at
  %is.small = icmp sle i64 %held, $SMALL_BYTES
  %is.done = icmp eq i64 %status, $DONE
  %watched = call ptr @PyTuple_GetItem(ptr %self, i64 $WATCHED)
  %watched.count = call i64 @PyDict_Size(ptr %watched)
  %is.alone = icmp eq i64 %watched.count, 0
  %is.quiet = and i1 %is.small, %is.alone
  %is.usual = and i1 %is.quiet, %is.done
  br i1 %is.usual, label %usual, label %unusual
usual:
  %idle = call ptr @PyTuple_GetItem(ptr %self, i64 $IDLE_CONTEXTS)
  call i32 @PyList_Append(ptr %idle, ptr %owner)
  call void @PyErr_Clear()
  call void @Py_IncRef(ptr %results)
  br label %done
unusual:
  %finish = call ptr @PyTuple_GetItem(ptr %self, i64 $FINISH)
  %finished = call ptr (ptr, ptr, ...)
    @PyObject_CallFunction(ptr %finish, ptr @finish_format, ptr %owner, i64 %status, ptr %results)
  br label %done
done:
  %answer = phi ptr [null, %entry], [%results, %usual], [%finished, %unusual]
  call void @Py_DecRef(ptr %owner)
  ret ptr %answer
}

; Takes a dict of feeds, and gives a list of results. %self is a `Shortcut`.
@ll_shortcut = global {ptr, ptr, i32, ptr} {ptr @name, ptr @shortcut, i32 8, ptr null}
define internal ptr @shortcut(ptr %self, ptr %feeds) {
entry:
  %inputs = call ptr @PyTuple_GetItem(ptr %self, i64 $FEEDS)
  %outputs = call ptr @PyTuple_GetItem(ptr %self, i64 $RESULTS)
  %input.count = call i64 @PyTuple_Size(ptr %inputs)
  %output.count = call i64 @PyTuple_Size(ptr %outputs)
  %count = add i64 %input.count, %output.count
  %pairs = alloca {ptr, ptr}, i64 %count
  %is.dict = call i1 @has_type(ptr %self, ptr %feeds, i64 $DICT_TYPE)
  br i1 %is.dict, label %begin, label %otherwise
begin:
  %kept = call ptr @PyTuple_New(i64 %input.count)
  %results = call ptr @PyList_New(i64 %output.count)
  %has.kept = icmp ne ptr %kept, null
  %has.results = icmp ne ptr %results, null
  %has.both = and i1 %has.kept, %has.results
  %feed.count = call i64 @PyDict_Size(ptr %feeds)
  %has.count = icmp eq i64 %feed.count, %input.count
  %may.take = and i1 %has.both, %has.count
  br i1 %may.take, label %take, label %give.up
take:
  %are.taken = call i1 @take_feeds(ptr %self, ptr %feeds, ptr %kept, ptr %pairs, i64 %input.count)
  br i1 %are.taken, label %make, label %give.up
make:
  %rest = getelementptr {ptr, ptr}, ptr %pairs, i64 %input.count
  %are.made = call i1 @make_results(ptr %self, ptr %results, ptr %rest, i64 %output.count)
  br i1 %are.made, label %pop, label %give.up
pop:
  %function.pop = call ptr @PyTuple_GetItem(ptr %self, i64 $TAKE_CONTEXT)
  %owner = call ptr @PyObject_CallNoArgs(ptr %function.pop)
  %has.context = icmp ne ptr %owner, null
  br i1 %has.context, label %run, label %give.up
run:
  %answer = call ptr @run_in(ptr %self, ptr %owner, ptr %pairs, ptr %results)
  call void @Py_DecRef(ptr %kept)
  call void @Py_DecRef(ptr %results)
  ret ptr %answer
give.up:
  call void @PyErr_Clear()
  call void @Py_DecRef(ptr %kept)
  call void @Py_DecRef(ptr %results)
  br label %otherwise
otherwise:
  %function = call ptr @PyTuple_GetItem(ptr %self, i64 $OTHERWISE)
  %other = call ptr @PyObject_CallOneArg(ptr %function, ptr %feeds)
  ret ptr %other
}
"""
