"""The sweep over tiles and the yardstick's parallel compiling, on NumPy arrays in place of a GPU's tensors."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "tools/bench"

# The modules that need a GPU. The one row gets a wrong result, a fault or a hang from certain choices.
STAND_INS = {
    "torch": """
from types import SimpleNamespace
Tensor, spoilt = type("Tensor", (), {}), []
def manual_seed(seed): pass
def synchronize():
    if spoilt: raise RuntimeError("illegal instruction")
cuda = SimpleNamespace(synchronize=synchronize)
compiler = SimpleNamespace(is_dynamo_compiling=bool)
""",
    "older_targets": "def older_target_cases(peer): return []",
    "survey": "def survey_cases(): return []",
    "timing": "ROUNDS = 1\ndef race(runs, inputs, rounds): return {name: 1.0 + i for i, name in enumerate(runs)}",
    "cases": """
import time
from dataclasses import make_dataclass
from types import SimpleNamespace as Inputs
import numpy as np, torch, kiln
Case, Program, Call = make_dataclass("Case", "family name make reference peers kiln tolerance".split()), range, object

def make():
    return Inputs(a=np.ones((20, 24), np.float16), b=np.ones((24, 32), np.float16), out=np.zeros((20, 32), np.float16))

def run(ops, x):
    with kiln.ops.dry_run() as plans:
        ops.gemm(x.a, x.b, x.out, device="reference")
    x.out[:] = 0
    ops.gemm(x.a, x.b, x.out, device="reference")
    stages = plans[0].params["stages"] if x.out.any() else None
    x.out += stages == 1
    if stages == 2: torch.spoilt.append(True)
    if stages == 3: time.sleep(100)

def all_cases():
    import yardstick
    yardstick.rotating_inputs = lambda case: [case.make(), case.make()]
    yardstick.relative_error = lambda case, run, x: run(x) or abs(x.out - case.reference(x)).max()
    return [Case("dense", name, make, lambda x: x.a @ x.b, {"peer": id}, run, 0) for name in ("first", "second")]
""",
}


def test_each_kind_of_failure_costs_only_its_own_candidate(tmp_path):
    for name in ("sweep.py", "yardstick.py"):
        shutil.copy(BENCH / name, tmp_path)
    for name, source in STAND_INS.items():
        (tmp_path / f"{name}.py").write_text(source)
    table = {"first": [{"stages": [1, 2, 3, 4]}, {"blockn": 8}], "dense": [{"block_k": 32}, {"block_k": 32}]}
    (tmp_path / "candidates.json").write_text(json.dumps(table))
    command = [sys.executable, "sweep.py", "--candidates", "candidates.json", "--patience", "2", "--json", "out.json"]
    output = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    first, second = json.loads((tmp_path / "out.json").read_text())
    faults = {candidate["label"]: candidate["fault"] for candidate in first["candidates"]}
    assert faults.pop("stages=1").startswith("WRONG")
    assert "illegal instruction" in faults.pop("stages=2")
    assert "hung" in faults.pop("stages=3")
    assert "'blockn' in params" in faults.pop("blockn=8")
    assert faults == {"kiln": "", "stages=4": "", "k=32": ""}
    assert [candidate["label"] for candidate in second["candidates"]] == ["kiln", "k=32"]
    assert second["candidates"][1]["params"] == second["own"] | {"block_k": 32, "cluster_m": 0, "cluster_n": 0}
    assert "dense second: peer 1.0 us" in output and " 0.50x     2.0 us kiln" in output
