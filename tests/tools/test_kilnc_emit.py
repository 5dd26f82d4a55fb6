"""What `kilnc --emit` writes, and where."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

KERNELS = Path(__file__).resolve().parent / "kernels.cpp"
MATMUL = KERNELS.parents[1] / "accept/programs/matmul.cpp"
TWICE = (KERNELS, "--kernel", "twice")


def line_of(text, file=MATMUL):
    return next(number for number, line in enumerate(file.read_text().splitlines(), 1) if text in line)


def test_each_form_of_one_kernel(kilnc):
    assert "__global__" in kilnc(*TWICE).stdout
    assert ".target sm_86" in kilnc(*TWICE, "--arch", "sm_86", "--emit", "ptx").stdout
    kilnc(*TWICE, "--arch", "sm_86", "--emit", "cubin", "-o", "a b.cubin")
    assert Path("a b.cubin").read_bytes().startswith(b"\x7fELF")


def test_a_stored_kernel_gives_the_same_source_on_every_run(kilnc):
    kilnc(MATMUL, "-Dblock_m=64", "--emit", "mlir", "-o", "stored $x.mlir")
    assert kilnc("stored $x.mlir", "--no-cache").stdout == kilnc(MATMUL, "-D", "block_m=64", "--no-cache").stdout


def test_options_reach_the_compiler(kilnc):
    assert f"#line {line_of('gemm(')} " in kilnc(MATMUL, "--line-info").stdout
    unaligned = [f"--operand={name}:alignment=2,whole_rows=false" for name in "AB"]
    assert "cp.async.cg" in kilnc(MATMUL, "--arch", "sm_80").stdout
    assert "cp.async.cg" not in kilnc(MATMUL, "--arch", "sm_80", *unaligned).stdout
    ramp = (KERNELS, "--kernel", "ramp", "--emit", "ptx")
    assert "fma.rn" in kilnc(*ramp).stdout and "fma.rn" not in kilnc(*ramp, "--precise").stdout


def test_the_ir_after_each_pass(kilnc):
    passes = re.findall(r"^// ----- after (.*)", kilnc(*TWICE, "--print-ir", "--dump-ir", "ir").stderr, re.MULTILINE)
    assert len(passes) > 3
    assert sorted(os.listdir("ir")) == [f"{number:02}-{name}.mlir" for number, name in enumerate(passes, 1)]


def test_an_output_is_replaced_whole_or_not_at_all(kilnc):
    Path("old.cu").write_text("precious")
    os.chmod("old.cu", 0o640)
    os.symlink("old.cu", "link.cu")
    kilnc(*TWICE, "-D", "block=1000000", "-o", "link.cu", status=1)
    assert Path("old.cu").read_text() == "precious"
    kilnc(*TWICE, "-o", "link.cu")
    assert "__global__" in Path("old.cu").read_text() and os.stat("old.cu").st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["link.cu", "old.cu"] and os.path.islink("link.cu")


def test_outputs_that_cannot_be_written(kilnc):
    Path("own.cpp").write_text("precious")
    assert "would overwrite" in kilnc("own.cpp", "-o", "./own.cpp", status=2).stderr
    assert "Is a directory" in kilnc(*TWICE, "-o", ".", status=1).stderr
    with open("/dev/full", "w") as full:
        assert "No space left" in kilnc(*TWICE, status=1, stdout=full).stderr


def test_the_report_agrees_with_the_ptx(kilnc):
    report = kilnc(MATMUL, "--arch", "sm_80", "--emit", "report").stdout
    assert re.search(rf"matmul\.cpp:{line_of('gemm(')} .*m16n8k16", report)
    assert "m16n8k16" in kilnc(MATMUL, "--arch", "sm_80", "--emit", "ptx").stdout
    assert report.count("2 stages of 16 KiB") == 2 and "128 elements a thread" in report


def test_the_page_links_the_gemm_to_its_instructions(kilnc):
    page = kilnc(MATMUL, "--arch", "sm_80", "--emit", "html").stdout
    place = re.search(r'data-place="([^"]+)">\s*gemm\(a, b, c', page)[1]
    assert re.search(rf'data-place="{place}">[^<]*mma_m16n8k16', page)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
def test_the_source_builds_alone_under_nvcc(kilnc, arch):
    kilnc(MATMUL, "--arch", arch, "-D", "block_m=64", "-D", "block_n=64", "-o", "matmul.cu")
    target = f"arch={arch.replace('sm', 'compute')},code={arch}"
    subprocess.run(["nvcc", "-gencode", target, "-Werror", "all-warnings", "-c", "matmul.cu"], check=True)
