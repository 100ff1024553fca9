"""The ops, attributes and syntax of upstream MLIR that xDSL lacks: a file for each dialect.

Each file completes xDSL's dialect of that name, and is imported when a text first names it.
"""
