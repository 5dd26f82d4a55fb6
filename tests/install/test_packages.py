"""Makes the packages, installs them outside the checkout, and uses them as a user would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kiln

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build"))


def run(*command, cwd=None, **variables):
    """Runs with nothing that points at the build, but for NVRTC if the build fetched it."""
    environment = {k: v for k, v in os.environ.items() if k not in ("KILN_LIBRARY", "PYTHONPATH")} | variables
    if any(Path(os.environ.get("KILN_NVRTC_DIR", "")).glob("libnvrtc.so*")):
        environment["KILN_NVRTC"] = os.environ["KILN_NVRTC_DIR"]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pack(generator, folder):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    pack("TGZ", folder)
    (folder / "my tools").mkdir()
    run("tar", "xf", *folder.glob("*.tar.gz"), "--strip-components=1", "-C", folder / "my tools")
    return folder / "my tools"


@pytest.fixture(scope="module")
def project(prefix):
    source = shutil.copytree(HERE / "project", prefix.with_name("my project"))
    run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "build")
    return source


def test_the_archive_needs_neither_mlir_nor_the_checkout(prefix):
    needed = run("ldd", prefix / "bin/kilnc")
    assert f"libkiln.so => {prefix}" in needed
    assert not any(word in needed for word in ("MLIR", "LLVM", "libfmt", "libcuda", "not found", str(ROOT)))
    assert not any(str(ROOT) in file.read_text() for file in prefix.rglob("*.cmake"))
    # A kernel file is built with the installed headers: this macro is in no others.
    with open(prefix / "include/kiln/language.h", "a") as header:
        header.write("#define INSTALLED_HEADERS\n")
    source = "#ifndef INSTALLED_HEADERS\n#error\n#endif\n"
    (prefix / "probe.cpp").write_text(f'#include "{HERE / "project/scale.cpp"}"\n{source}')
    assert run(prefix / "bin/kilnc", prefix / "probe.cpp", "--list") == "scale\n"


def test_a_project_runs_a_kernel_just_in_time(project):
    assert run(project / "build/just_in_time").startswith("right on ")


def test_a_kernel_is_rebuilt_when_its_header_changes(project):
    assert "triple_launch" in run("nm", "--defined-only", project / "build/libkernels.a")
    generated = project / "build/kernels.kernels/triple.c"
    before = generated.read_bytes()
    assert "no work to do" in run("cmake", "--build", project / "build", "--target", "kernels")
    (project / "scale.h").write_text((project / "scale.h").read_text().replace("128", "64"))
    run("cmake", "--build", project / "build", "--target", "kernels")
    assert generated.read_bytes() != before


def test_a_c_program_needs_only_the_driver(project, tmp_path):
    program = project / "build/ahead_of_time"
    if not program.exists():
        pytest.skip("needs the CUDA driver or the toolkit's stub of it")
    needed = run("readelf", "--dynamic", program)
    assert "libcuda.so" in needed and not any(word in needed for word in ("libkiln", "nvrtc", "stdc++"))
    cache = (project / "build/CMakeCache.txt").read_text()
    (tmp_path / "libcuda.so.1").symlink_to(cache.split("KILN_CUDA_DRIVER:FILEPATH=")[1].splitlines()[0])
    assert "size" in run(program, LD_LIBRARY_PATH=str(tmp_path))


def test_a_targets_kernels_and_operators_share_one_launcher(project):
    symbols = run("nm", project / "build/libkernels.a")
    assert symbols.count(" U cuLaunchKernelEx") == 1 and " T project_launch" in symbols


def test_an_exported_operator_is_right_at_each_size(project):
    if not kiln.has_gpu():
        pytest.skip("there is no GPU")
    assert run(project / "build/products") == "309 sizes, 0 wrong elements\n"


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev")
def test_the_deb_holds_the_tree_and_needs_no_llvm(tmp_path):
    pack("DEB", tmp_path)
    (deb,) = tmp_path.glob("*.deb")
    needs = run("dpkg-deb", "--field", deb, "Depends")
    assert "libstdc++6" in needs and "llvm" not in needs and "mlir" not in needs
    run("dpkg-deb", "--extract", deb, tmp_path / "root")
    assert run(tmp_path / "root/usr/bin/kilnc", "--version").startswith("kilnc ")


@pytest.fixture(scope="module")
def wheel():
    run("cmake", "--build", BUILD, "--target", "wheel")
    return max((BUILD / "packages").glob("*.whl"), key=lambda file: file.stat().st_mtime)


def test_the_wheels_tag_is_true(wheel):
    assert "-cp310-abi3-manylinux_2_35_" in wheel.name
    shown = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)', shown)[1]) <= 35


def test_the_wheel_runs_the_readmes_gemm_outside_the_checkout(wheel, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", wheel, "numpy")
    (tmp_path / "matmul.cpp").write_text((ROOT / "README.md").read_text().split("```cpp")[1].split("```")[0])
    a, b = (np.random.default_rng(0).integers(-2, 3, (rows, 72)).astype("f2") for rows in (9, 24))
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    script = """
import importlib.metadata, kiln, numpy as np
np.save("python.npy", kiln.compile("matmul.cpp")(np.load("a.npy"), np.load("b.npy")))
print(importlib.metadata.metadata("kiln").get_all("Provides-Extra"), open("/proc/self/maps").read())
"""
    printed = run(python, "-c", script, cwd=tmp_path)
    run(tmp_path / "env/bin/kilnc", "run", "matmul.cpp", "A=a.npy", "B=b.npy", "C=kilnc.npy", cwd=tmp_path)
    assert all((np.load(tmp_path / name) == a @ b.T).all() for name in ("python.npy", "kilnc.npy"))
    assert printed.startswith("['cu12', 'cu13', 'nvrtc']") and "/site-packages/kiln/lib/libkiln.so" in printed
    assert str(BUILD / "lib") not in printed and any((tmp_path / "env").rglob("kiln/py.typed"))
