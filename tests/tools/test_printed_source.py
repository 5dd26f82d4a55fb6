"""The printed CUDA as people read it, and its prelude as a header."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ATTENTION = ROOT / "tests/accept/programs/attention.cpp"
TWICE = (ROOT / "tests/tools/kernels.cpp", "--kernel", "twice")


def readme_gemm():
    Path("matmul.cpp").write_text(re.search(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
    return "matmul.cpp"


def test_the_readmes_gemm_is_short_and_has_names(kilnc):
    source = kilnc(readme_gemm(), "--prelude", "prelude.cuh").stdout
    assert len(source.splitlines()) <= 150 and max(map(len, source.splitlines())) <= 120
    assert len(set(re.findall(r"\bv\d*\b", source))) <= 10


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", ["convolution", "paged_decode", "sampling"])
def test_other_kernels_have_names_and_no_idle_terms(kilnc, name, arch):
    source = kilnc(ROOT / f"examples/gallery/{name}.cpp", "--arch", arch, "--prelude", "prelude.cuh").stdout
    assert max(map(len, source.splitlines())) <= 120
    assert not re.findall(r"\bv\d* =|u32\(0\) \+|-0.0f \+|!\(\w+\)", source)
    assert not re.findall(r"\? (\d+) : \1\b", source) and not re.findall(r"\b(\w+) && [^;]* && \1[;)]", source)


def test_a_value_is_called_after_its_origin_or_its_use(kilnc):
    source = kilnc(readme_gemm(), "--arch", "sm_80").stdout
    assert "a_operand.set_part(r * 8, matrices);" in source
    assert "at = (m * 8 + n) * 4;" in source and "c.set_part(at, sums);" in source
    assert "A_index1_part = (trip + 2) * 64;" in source


def test_a_long_line_breaks_at_its_loosest_place(kilnc):
    assert "(a_start + r * 4096, A, A_offset,\n" in kilnc(readme_gemm(), "--arch", "sm_80").stdout


def test_the_comment_says_how_to_launch(kilnc):
    comment = kilnc(readme_gemm(), "--prelude", "prelude.cuh").stdout.split("#include")[0].replace("\n//", "")
    assert "384 threads in clusters of 2" in comment
    assert "A_map, A_edge[1]: A as u16, extents (K, M), strides (stride(A, 0) * 2), box (64, 128)" in comment
    comment = kilnc("matmul.cpp", "--arch", "sm_80").stdout.replace("\n//", "")
    stages_that_fit = 3
    assert f"256 threads, with {stages_that_fit * (128 + 256) * 64 * 2} bytes of dynamic shared memory" in comment


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
def test_each_constant_is_used(kilnc, arch):
    source = kilnc(ATTENTION, "--arch", arch, "--prelude", "prelude.cuh").stdout
    lines = [line for line in source.splitlines() if not line.lstrip().startswith("//")]
    names = 0
    for number, line in enumerate(lines):
        if not line.lstrip().startswith("const "):
            continue
        indent = line[: line.index("const")]
        end = next(at for at in range(number, len(lines)) if lines[at] and not lines[at].startswith(indent))
        for name in re.findall(r"(\w+) = ", line):
            names += 1
            assert len(re.findall(rf"\b{name}\b", "\n".join(lines[number:end]))) > 1, line
    assert names > 20


def test_the_prelude_as_a_header_gives_the_same_program(kilnc):
    os.mkdir("src")
    kilnc(*TWICE, "-o", "whole.cu")
    kilnc(*TWICE, "-o", "src/kernel.cu", "--prelude", "my prelude.cuh")
    assert '#include "../my prelude.cuh"\nextern "C"' in Path("src/kernel.cu").read_text()
    whole, parted = (
        subprocess.check_output(["cpp", "-P", "-x", "c++", file]).split() for file in ("whole.cu", "src/kernel.cu")
    )
    assert b"__global__" in whole and whole == parted


def test_headers_that_are_refused(kilnc):
    assert "needs --emit cuda" in kilnc(*TWICE, "--emit", "ptx", "--prelude", "p.cuh", status=2).stderr
    assert "quote" in kilnc(*TWICE, "--prelude", 'a".cuh', status=2).stderr
    assert "--prelude" in kilnc(*TWICE, "-o", "same.cu", "--prelude", "same.cu", status=2).stderr
    assert "would overwrite" in kilnc(readme_gemm(), "--prelude", "matmul.cpp", status=2).stderr
    assert os.listdir() == ["matmul.cpp"]


def test_the_page_folds_the_prelude(kilnc):
    before, folded, after = re.split(r"</?details>", kilnc(*TWICE, "--emit", "html").stdout)
    assert "printed by Kiln" in before and "typedef" in folded and "__global__" in after
