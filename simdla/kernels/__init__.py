"""Kernels: what they touch, and their flops and bytes by shape and precision."""

from simdla.kernels import micro
from simdla.kernels.attributes import Attributes, Traffic
from simdla.kernels.catalogue import find, get, names
from simdla.kernels.model import Access, Call, Kernel, Shape

__all__ = [
    "Access",
    "Attributes",
    "Call",
    "Kernel",
    "Shape",
    "Traffic",
    "find",
    "get",
    "micro",
    "names",
]
