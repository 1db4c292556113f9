"""Runs an algorithm's graph on numpy arrays, knowing only what its calls and places say."""

import numpy as np
from scipy.linalg import get_lapack_funcs

from simdla.kernels import Access

DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}


def legal_order(graph, rng):
    """Yield the tasks in a random order that keeps the dependencies."""
    waits = [len(graph.predecessors(task)) for task in range(len(graph))]
    ready = [task for task, count in enumerate(waits) if count == 0]
    while ready:
        task = ready.pop(rng.integers(len(ready)))
        yield task
        for successor in graph.successors(task):
            waits[successor] -= 1
            if waits[successor] == 0:
                ready.append(successor)
    assert not any(waits)


def execute(graph, rng, **matrices):
    """Return copies of the matrices, as the graph leaves them."""
    nb, dtype = graph.parameters["nb"], DTYPES[graph.parameters["precision"]]
    matrices = {name: matrix.astype(dtype) for name, matrix in matrices.items()}
    flow, tiles = graph._flow, []
    for (name, row, col, rows, cols), size in zip(graph._places, flow.tile_bytes, strict=True):
        if name in matrices:
            tile = matrices[name][row * nb : (row + 1) * nb, col * nb : (col + 1) * nb]
        else:
            tile = np.full((rows, cols), np.nan, dtype)
        assert (tile.shape, tile.nbytes) == ((rows, cols), size)
        tiles.append(tile)
    for task in legal_order(graph, rng):
        call = flow.calls[flow.form[flow.step_of_task[task]]]
        operands = []
        for index, mode in graph.accesses(task):
            view = tiles[index].view()
            view.flags.writeable = mode is not Access.R
            operands.append(view)
        KERNELS[call.name](call, *operands, **dict(call.args))
    return matrices


def op(a, trans):
    return {"N": a, "T": a.T, "C": a.conj().T}[trans]


def part(a, uplo):
    return {"L": np.tril, "U": np.triu}[uplo](a)


def put(target, values, uplo):
    np.copyto(target, values, where=part(np.ones(target.shape, bool), uplo))


def gemm(call, a, b, c, *, transa, transb, alpha, beta):
    a, b = op(a, transa), op(b, transb)
    assert (*c.shape, a.shape[1]) == call.shape[:3]
    c[:] = alpha * a @ b + (beta * c if beta else 0)


def rank_update(call, a, c, *, uplo, trans, alpha, beta):
    flip = "C" if call.name == "herk" else "T"
    assert trans in ("N", flip)
    a = op(a, trans)
    assert a.shape == (call.shape.n, call.shape.k)
    put(c, alpha * a @ op(a, flip) + (beta * c if beta else 0), uplo)


def triangular(call, a, b, *, side, uplo, trans, diag, alpha):
    assert (b.shape if side == "L" else b.shape[::-1]) == call.shape[:2]
    order = call.shape.m
    a = part(a[:order, :order], uplo)
    if diag == "U":
        np.fill_diagonal(a, 1)
    a = op(np.linalg.inv(a) if call.name == "trsm" else a, trans)
    b[:] = alpha * (a @ b if side == "L" else b @ a)


def on_triangle(call, a, *, uplo, diag="N"):
    assert a.shape == (call.shape.n, call.shape.n) and diag == "N"
    result, info = get_lapack_funcs(call.name, [a])(a, lower=uplo == "L")
    assert info == 0
    put(a, result, uplo)


def getrf_nopiv(call, a):
    assert a.shape == call.shape[:2]
    for j in range(min(a.shape)):
        a[j + 1 :, j] /= a[j, j]
        a[j + 1 :, j + 1 :] -= np.outer(a[j + 1 :, j], a[j, j + 1 :])


def lacpy(call, a, b, *, uplo):
    assert a.shape == call.shape[:2]
    put(b, a, uplo)


def laset(call, a, *, uplo, alpha, beta):
    assert a.shape == call.shape[:2]
    put(a, alpha, uplo)
    np.fill_diagonal(a, beta)


def geqrt(call, a, t, work):
    assert a.shape == call.shape[:2]
    k = min(a.shape)
    ib = min(call.shape.ib, k)
    a[:], t[:ib, :k], info = get_lapack_funcs("geqrt", [a])(ib, a)
    assert info == 0


def ormqr(call, v, t, c, work, *, side, trans):
    m, n, k, ib, _ = call.shape
    assert c.shape == (m, n) and np.isfinite(v).all()
    gemqrt = get_lapack_funcs("gemqrt", [c])
    c[:], info = gemqrt(v[:, :k], t[: min(ib, k), :k], c, side=side, trans=trans)
    assert info == 0


def pentagon(call, reflectors):
    """The rows of B that take part, and how many of them form a triangle."""
    rows = min(call.shape.m, reflectors)
    return (rows, rows) if call.kernel.variant == "tt" else (call.shape.m, 0)


def tpqrt(call, a, b, t, work):
    m, n, _, ib, _ = call.shape
    assert b.shape == (m, n)
    (rows, order), ib = pentagon(call, n), min(ib, n)
    a[:n], b[:rows], t[:ib, :n], info = get_lapack_funcs("tpqrt", [a])(order, ib, a[:n], b[:rows])
    assert info == 0


def tpmqrt(call, v, t, a, b, work, *, side, trans):
    m, n, k, ib, _ = call.shape
    assert b.shape == (m, n) and v.shape == (m, k)
    rows, order = pentagon(call, k)
    a[:k], b[:rows], info = get_lapack_funcs("tpmqrt", [a])(
        order, v[:rows], t[: min(ib, k), :k], a[:k], b[:rows], side=side, trans=trans
    )
    assert info == 0


KERNELS = {
    "gemm": gemm,
    "syrk": rank_update,
    "herk": rank_update,
    "trsm": triangular,
    "trmm": triangular,
    "potrf": on_triangle,
    "trtri": on_triangle,
    "lauum": on_triangle,
    "getrf_nopiv": getrf_nopiv,
    "lacpy": lacpy,
    "laset": laset,
    "geqrt": geqrt,
    "ormqr": ormqr,
    "unmqr": ormqr,
    "tpqrt": tpqrt,
    "tpmqrt": tpmqrt,
}
