"""kiln.compile on NumPy and DLPack tensors."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import kiln

KERNELS = Path(__file__).with_name("kernels.cpp")


def widened(x, shape, factor=1, **options):
    y = np.full(shape, np.nan, np.float32)
    kiln.compile(KERNELS, "widen", **{"device": "reference", **options})(x, factor, y)
    return y


class Foreign:
    """A tensor that offers nothing but DLPack, in its old or new form."""

    def __init__(self, array, versioned):
        self.array, self.versioned = array, versioned

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        if options and not self.versioned:
            raise TypeError
        return self.array.__dlpack__(**options)


def test_views_of_numpy_arrays_run_on_the_emulator():
    x = np.arange(200, dtype=np.float16).reshape(5, 40)
    for view in (x, x.T[::-2]):
        y = widened(view, view.shape, np.int64(-3), device=None, params={"in": np.float16}, bias=0.5)
        np.testing.assert_array_equal(y, view.astype(np.float32) * -3 + 0.5)


@pytest.mark.parametrize("versioned", [False, True])
def test_any_dlpack_tensor(versioned):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)[:, 1:].T
    np.testing.assert_array_equal(widened(Foreign(x, versioned), x.shape), x)


def test_types_that_numpy_lacks():
    bits = np.array([[0x3F80, 0xC040]], np.uint16)
    assert widened(kiln.view_as(bits, "bf16"), (1, 2), params={"in": "bf16"}).tolist() == [[1, -3]]
    packed = np.array([[0x21, 0xF7], [0x43, 0x80]], np.uint8)
    want = np.array([[1, 2, 7, -1], [3, 4, 0, -8]])
    np.testing.assert_array_equal(widened(kiln.view_as(packed, "i4"), (2, 4), params={"in": "i4"}), want)
    np.testing.assert_array_equal(widened(kiln.view_as(packed.T, "i4"), (4, 2), params={"in": "i4"}), want.T)


def test_words_are_read_as_narrower_elements():
    words = np.array([[0x76543210], [0x0F1E2D3C]], np.int32)
    want = np.array([range(8), [12, 3, 13, 2, 14, 1, 15, 0]])
    widen = kiln.compile(KERNELS, "widen", {"in": "u4"}, device="reference")
    np.testing.assert_array_equal(widen(kiln.view_as(words, "u4"), 1), want)
    np.testing.assert_array_equal(widen(kiln.view_as(words.T.copy().reshape(2, 1), "u4"), 1), want)


class Flagged(Foreign):
    """Sets DLPack's flags, and for `bits` makes the elements that narrow."""

    def __init__(self, array, flags, bits=None):
        super().__init__(array, True)
        self.flags, self.bits = flags, bits

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(address + 24).value = self.flags
        if self.bits:
            ctypes.c_uint8.from_address(address + 53).value = self.bits
        return capsule


def test_dlpacks_flags_are_obeyed():
    copied, padded = 2, 4
    x, y, widen = np.ones((2, 4), np.float32), np.zeros((2, 4), np.float32), kiln.compile(KERNELS, "widen")
    with pytest.raises(kiln.Error, match="argument 'Y': its library gave a copy"):
        widen(x, 1, Flagged(y, copied))
    with pytest.raises(kiln.Error, match="argument 'X': its elements are padded to whole bytes"):
        kiln.compile(KERNELS, "widen", {"in": "u4"})(Flagged(np.ones((2, 4), np.uint8), padded, bits=4), 1, y)
    assert not y.any()
    widen(Flagged(x, copied), 3, y)
    assert (y == 3).all()


def test_outputs_are_returned_and_arguments_go_by_name():
    x, y = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((2, 3), np.float32)
    widen = kiln.compile(KERNELS, "widen", device="reference")
    for made in (widen(x, 2), widen(x, 2, None), widen(x, factor=2), widen(factor=2, X=x), widen(x, 2, Y=y)):
        assert made.dtype == np.float32 and made.tolist() == (2 * x).tolist()
    assert widen(x, 1, y) is y
    with pytest.raises(TypeError, match="unexpected keyword argument 'y'"):
        widen(x, 2, y=y)


def test_outputs_take_their_extents_from_dims_and_scalars():
    spread = kiln.compile(KERNELS, "spread", device="reference")
    counts, halves = spread(np.arange(10, dtype=np.float32), 3)
    assert halves.tolist() == [[0] * 3, [2] * 3, [4] * 3, [6] * 3, [8] * 3] and counts.tolist() == [4, 4, 4]
    assert spread(np.zeros(4, np.float32), repeats=1, counts=np.zeros(1, np.int32))[1].shape == (2, 1)
    with pytest.raises(kiln.Error, match="do not give the shape and device of 'Y'"):
        kiln.compile(KERNELS, "tickets")()


def test_a_workspace_is_given_or_allocated():
    tickets, y = kiln.compile(KERNELS, "tickets", device="reference"), np.zeros(5, np.int32)
    assert tickets.workspace_bytes(y) == 256
    room = np.ones(512, np.uint8)
    room = room[-room.ctypes.data % 256 :]
    for workspace in (None, room):
        tickets(y, workspace=workspace)
        assert sorted(y) == [0, 1, 2, 3, 4]
    assert room[0] == 5
    with pytest.raises(kiln.Error, match="needs a workspace of 256 bytes"):
        tickets(y, workspace=room[:100])


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), r"widen takes 3 arguments \(X, factor, Y\), but was given 1"),
        ((X[0], 1), "the other arguments of widen do not give the shape and device of 'Y'"),
        ((Foreign(X, True), 1), "allocates outputs only beside tensors of PyTorch and NumPy"),
        ((X.astype(np.float64), 1, X), r"kernels.cpp:\d+: error: argument 'X' of widen has the wrong type"),
        ((X.astype(np.complex64), 1, X), "argument 'X': Kiln has no element type for complex64"),
        ((X.astype(">f4"), 1, X), "argument 'X': its bytes are in the other order"),
        ((kiln.view_as(X, "bf16"), 1, X), "bf16 is stored in 16 bits, but its elements have 32"),
        (([[1.0]], 1, X), "argument 'X' is a list"),
        ((X, 2**31, X.copy()), "'factor' of widen is 2147483648, which does not fit i32"),
        ((X, 2**64, X.copy()), "does not fit 64 bits"),
        ((X, 1, X), "'Y' of widen is written, but overlaps 'X'"),
        ((X, 1, np.broadcast_to(X.copy(), X.shape)), "read-only"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(KERNELS, "widen")(*arguments)


def test_wrong_names_get_suggestions():
    with pytest.raises(kiln.Error, match="did you mean 'widen'"):
        kiln.compile(KERNELS, "widden")
    with pytest.raises(kiln.Error, match="did you mean 'bias'"):
        kiln.compile(KERNELS, "widen", bais=1.0)
    with pytest.raises(kiln.Error, match="NUL"):
        kiln.compile(KERNELS, "widen\0")


def test_a_function_can_be_inspected():
    widen = kiln.compile(KERNELS, "widen", arch="sm_80")
    assert repr(widen) == "<kiln.Function widen(X: input f32 (M, N), factor: scalar i32, Y: output f32 (M, N))>"
    assert "__global__" in widen.emit()
    assert ".target sm_75" in widen.emit("ptx", "sm_75")
    assert widen.cubin().startswith(b"\x7fELF")


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=os.environ | variables, start_new_session=True, **pipes)


def test_without_nvrtc_source_works_and_ptx_says_what_to_install(tmp_path):
    code = "import kiln, sys; f = kiln.compile(sys.argv[1], 'widen'); print(f.emit()); f.emit('ptx')"
    output = python(code, KERNELS, KILN_NVRTC=str(tmp_path)).communicate()[0]
    assert "__global__" in output
    assert "help: install the CUDA toolkit" in output


WORKER = """
import hashlib, sys, kiln, numpy as np
f = kiln.compile(sys.argv[1])
y = np.zeros((1, 4), np.float32)
f(np.arange(4, dtype=np.float32)[None], 2, y)
print(y.tolist(), hashlib.sha256(f.cubin("sm_80")).hexdigest())
"""


def test_sixteen_processes_share_a_cache_while_some_are_killed(tmp_path):
    stored, cache = tmp_path / "widen.mlir", tmp_path / "cache"
    stored.write_text(kiln.compile(KERNELS, "widen").emit("mlir"))
    variables = {"KILN_CACHE_DIR": str(cache), "TMPDIR": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    workers = [python(WORKER, stored, **variables) for _ in range(16)]
    victims, survivors = workers[:5], workers[5:]
    # Wait until one has stored its first entry, so that the others are in the thick of compiling.
    while not any(cache.glob("*/*")) and workers[-1].poll() is None:
        time.sleep(0.01)
    for victim in victims:
        os.killpg(victim.pid, signal.SIGKILL)
        victim.communicate()
        time.sleep(0.05)
    outputs = {worker.communicate()[0] for worker in survivors}
    outputs.add(python(WORKER, stored, **variables).communicate()[0])
    assert len(outputs) == 1
    assert outputs.pop().startswith("[[0.0, 2.0, 4.0, 6.0]] ")


def test_a_schedule_reaches_the_report_and_the_launch():
    file = Path(__file__).resolve().parents[1] / "accept/programs/matmul.cpp"
    a, c = np.ones((8, 8192), np.float16), np.zeros((8, 8), np.float32)
    whole, split = (kiln.compile(file, "matmul", schedule=f"splits={parts}") for parts in (1, 3))
    assert whole.workspace_bytes(a, a, c) == 0 < split.workspace_bytes(a, a, c)
    assert "split along" in split.emit("report")
    split(a, a, c)
    assert (c == 8192).all()
    with pytest.raises(kiln.Error, match="did you mean 'splits'"):
        kiln.compile(file, "matmul", schedule="split=1")
