"""What a process shares with Kiln: other kernel files, its children, the tuning file and NVRTC."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kiln

KERNELS = Path(__file__).with_name("kernels.cpp")


def python(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=120)


CONSTANT = """#include <kiln/language.h>
#include <config.h>
using namespace kiln;
Kernel constant() {
  return kernel("constant", [] {
    Tensor Y = output("Y", f32, {2});
    grid({1}, 32);
    for (int i = 0; i < 2; ++i) Y(i) = Config::weights[i];
  });
}
KILN_EXPORT(constant);
"""


def test_each_kernel_file_has_its_own_static_constants(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    (tmp_path / "k.cpp").write_text(CONSTANT)
    for first in (1, 3):
        (tmp_path / "config.h").write_text(f"struct Config {{ static constexpr float weights[] = {{{first}, 7}}; }};")
        y = np.zeros(2, np.float32)
        kiln.compile(tmp_path / "k.cpp", include_dirs=tmp_path, device="reference")(y)
        assert y.tolist() == [first, 7]


FORKS = """
import os, signal, threading, time, numpy as np
from kiln import ops
x = np.ones((3, 512), np.float16)
def softmax():
    y = x.copy()
    ops.softmax(x, y)
    return (y == 1 / 512).all()
thread = threading.Thread(target=softmax)
thread.start()
children = []
for pause in (0.003, 0.02, 0.1):
    time.sleep(pause)
    children.append(os.fork())
    if children[-1] == 0:
        signal.alarm(100)
        os._exit(0 if softmax() else 1)
thread.join()
print([os.waitpid(child, 0)[1] for child in children])
"""


def test_a_child_forked_during_a_compile_can_compile(tmp_path):
    assert python(FORKS, KILN_CACHE_DIR=tmp_path).stdout == "[0, 0, 0]\n"


SOFTMAX = """
import numpy as np
from kiln import ops
x = np.ones((2, 4), np.float32)
for _ in range(2):
    ops.softmax(x, x, device="reference")
print(np.unique(x))
"""


def records(params, **more):
    record = {"kernel": "softmax", "shape": "f32[2x4] f32[2x4]", "gpu": "reference", "arch": "sm_90a"}
    record |= {"microseconds": 1, "params": params} | more
    return json.dumps({"format": "kiln-tuning", "version": 1, "records": [record]})


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        ("", 0),
        (records({"mine": "4"}, owner="kernel"), 0),
        (records({"mine": "4"}), 1),
        (records({"threads": "33"}, owner="operator"), 1),
        (records({})[:50], 1),
    ],
)
def test_no_tuning_file_breaks_an_operator(tmp_path, text, warnings):
    (tmp_path / "tuning.json").write_text(text)
    done = python(SOFTMAX, KILN_TUNING_FILE=tmp_path / "tuning.json")
    assert (done.stdout, done.stderr.count("kiln: warning")) == ("[0.25]\n", warnings), done.stderr


def test_an_nvrtc_below_the_floor_is_refused(tmp_path):
    source = "int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = 4; return 0; }"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libnvrtc.so"], input=source, text=True, check=True)
    done = python(f"import kiln; kiln.compile({str(KERNELS)!r}, 'widen').emit('ptx')", KILN_NVRTC=tmp_path)
    assert "Kiln needs NVRTC 12.5 or later" in done.stderr and "is NVRTC 12.4" in done.stderr
