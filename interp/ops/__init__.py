"""The definition of each op, one element or iteration at a time, with a file for each dialect.

A scalar is a numpy scalar. A tensor or a vector is an array that is never written to, and a memref
is a view of its allocation. A definition runs regions only through `Interpreter.run_ssacfg_region`.
"""
