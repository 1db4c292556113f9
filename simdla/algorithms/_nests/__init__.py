"""The algorithms' loop nests, which are compiled and take their input as already checked.

Submission order, access modes, priorities and flushes are those of Chameleon 1.3.
"""
