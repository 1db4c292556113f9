"""The runtime model (compiled). It knows nothing of SimPy, pandas, files or linear algebra.

Counts and indices are typed `i64`, which compiles to a machine integer and is a plain `int` when
interpreted. Bytes and sets of bits have no bound, so they stay `int`. Hot sequences are `vec`s:
typed arrays that `append` and `pop` return anew. Never `pop` from one that a loop is going over.
"""
