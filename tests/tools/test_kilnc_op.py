"""kilnc op: an operator's call with hooks, printed or run."""

from pathlib import Path

import numpy as np
import pytest

HOOKS = Path(__file__).resolve().parents[2] / "examples/hooks"
SWIGLU = ("op", "gemm", "--hooks", HOOKS / "swiglu.cpp", "epilogue=swiglu")
SHAPES = ("a=bf16:16x4096", "b=bf16:28672x4096.T", "out=bf16:16x14336")
LIB = ("--emit", "lib", "-o", "gen")


def test_prints_the_librarys_kernel_with_the_hook(kilnc):
    source = kilnc(*SWIGLU, *SHAPES).stdout
    assert "wgmma" in source and "math_exp(-" in source
    report = kilnc(*SWIGLU, *SHAPES, "--emit", "report", "--arch", "sm_80", "-D", "stages=2").stdout
    assert "mma.sync" in report and "2 stages" in report


def test_a_call_of_several_launches_needs_a_number(kilnc):
    call = ("op", "attention", *(f"{name}=f16:1x2x512x64" for name in ("q", "k", "v", "out")), "-D", "splits=1")
    call += ("--hooks", HOOKS / "documents.cpp", "mask=same_document", "mask.0=i32:512")
    assert "1 is attention_survey, 2 is attention_shorten, 3 is attention" in kilnc(*call, status=2).stderr
    assert "mask_0" in kilnc(*call, "--launch", "3").stdout
    assert kilnc(*call, "--emit", "report").stdout.count("for sm_90a") == 3


def test_runs_on_files(kilnc):
    x, weights = (np.random.default_rng(0).integers(-2, 3, (rows, 40)).astype(np.float16) for rows in (5, 48))
    np.save("x.npy", x)
    np.save("w.npy", weights)
    kilnc(*SWIGLU, "a=x.npy", "b=w.npy.T", "out=f32:5x24:y.npy", "alpha=0.5", "--device", "emulator")
    gate, up = np.split(x.astype(float) @ weights.T / 2, 2, 1)
    np.testing.assert_allclose(np.load("y.npy"), gate / (1 + np.exp(-gate)) * up, rtol=1e-5, atol=1e-6)

    assert "read as a" in kilnc(*SWIGLU, "a=x.npy", "b=w.npy.T", "out=f32:5x24:x.npy", status=2).stderr
    np.testing.assert_array_equal(np.load("x.npy"), x)
    assert "out has no file" in kilnc(*SWIGLU, "a=x.npy", "b=w.npy.T", "out=f32:5x24", status=2).stderr
    assert "holds float16" in kilnc(*SWIGLU, "a=bf16:x.npy", "b=w.npy.T", "out=f32:5x24:y.npy", status=1).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("op", "gem"), 2, "did you mean 'gemm'"),
        (("op", "gemm", *SHAPES, "bais=f32:8"), 2, "did you mean 'bias'"),
        (("op", "gemm", "a=16x8"), 2, "a is a tensor"),
        (("op", "gemm", *SHAPES, "epilogue=swiglu"), 2, "--hooks FILE.cpp"),
        (("op", "softmax", "x=f32:Mx8", "out=x"), 2, "only --emit lib leaves a size open"),
        (("op", "softmax", "x=f32:4x8@8", "out=x"), 2, "x is a tensor"),
        (("op", "softmax", "x=x.npy", "out=f32:4x8", *LIB), 2, "a library takes no file for x"),
        (("op", "softmax", "x=f32:MxN", "out=x", "M=9", *LIB), 1, "add N=NUMBER"),
        (("op", "softmax", "x=f32:Mx8", "out=x", "M=0", *LIB), 2, "the limit of M must be"),
        (("op", "softmax", "x=f32:Mx8", "out=f32:4x8", *LIB), 1, "'out' of softmax must have the shape"),
        (("op", "softmax", "x=f32:Mx8", "out=x", *LIB, "--records", "none.json"), 1, "holds no tuning records"),
        (("op", "compress", "a=f16:Mx64", "values=f16:Mx32", "meta=i16:Mx4", *LIB), 1, "waits for the GPU"),
        (("op", "nested_bmm", "a=f16:2xMx8", "b=f16:2x8x8", "out=f16:2xMx8", "M=4", *LIB), 1, "addresses in tables"),
        (("op", "gemm", *SHAPES), 1, "'out' of gemm must have the shape"),
    ],
)
def test_mistakes(kilnc, words, status, message):
    assert message in kilnc(*words, status=status).stderr
