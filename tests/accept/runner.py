"""Runs programs through `kilnc run` and compares what they write with NumPy's answer."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from machine import require_gpu

ARCHS = ("sm_75", "sm_80", "sm_90a")


@dataclass
class Case:
    group: str
    file: Path
    kernel: str
    defines: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)  # arrays and scalars
    expect: dict[str, np.ndarray | Callable[[np.ndarray], bool]] = field(default_factory=dict)
    tolerance: float = 0.0  # for every element, as a share of the largest expected magnitude
    archs: tuple[str, ...] = ARCHS
    uses: dict[str, str] = field(default_factory=dict)  # for an arch, text that its PTX must hold
    refused_at: int | None = None  # the line that the error must name
    devices: tuple[str, ...] = ("emulator", "reference", "gpu")

    def __str__(self) -> str:
        sizes = ["x".join(map(str, v.shape)) if isinstance(v, np.ndarray) else str(v) for v in self.inputs.values()]
        return " ".join([self.kernel, *(f"{k}={v}" for k, v in self.defines.items()), f"({', '.join(sizes)})"])


def mismatch(got: np.ndarray, want: Any, tolerance: float) -> str | None:
    if callable(want):
        return None if want(got) else "fails its check"
    if got.shape != want.shape:
        return f"has shape {got.shape}, not {want.shape}"
    slack = tolerance * np.abs(want).max() if tolerance else 0
    wrong = np.argwhere(~np.isclose(got.astype(float), want, rtol=0, atol=slack, equal_nan=True))
    if not len(wrong):
        return None
    first = tuple(wrong[0].tolist())
    return f"has {len(wrong)} of {got.size} wrong, first at {first}: {got[first]}, not {want[first]}"


def fault(case: Case, arch: str, options: argparse.Namespace) -> str | None:
    """What went wrong, or None."""
    common = [str(case.file), "--kernel", case.kernel, "--arch", arch]
    for name, value in case.defines.items():
        common += ["-D", f"{name}={str(value).lower()}"]

    def kilnc(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([options.kilnc, *words], capture_output=True, text=True, timeout=options.timeout)

    with tempfile.TemporaryDirectory() as folder:
        bound = {name: f"{folder}/{name}.npy" for name in [*case.inputs, *case.expect]}
        for name, value in case.inputs.items():
            if isinstance(value, np.ndarray):
                np.save(bound[name], np.ascontiguousarray(value))
            else:
                bound[name] = value
        try:
            done = kilnc("run", *common, "--device", options.device, *(f"{k}={v}" for k, v in bound.items()))
        except subprocess.TimeoutExpired:
            return "timed out"
        if case.refused_at:
            place = f"{case.file.name}:{case.refused_at}:"
            return (
                None
                if done.returncode == 1 and place in done.stderr
                else f"exit {done.returncode}, no error at {place}"
            )
        if done.returncode:
            return f"exit {done.returncode}: {done.stderr.strip()[:300]}"
        for name, want in case.expect.items():
            problem = (
                mismatch(np.load(bound[name]), want, case.tolerance) if Path(bound[name]).exists() else "is missing"
            )
            if problem:
                return f"{name} {problem}"
    if (
        arch in case.uses
        and options.device != "reference"
        and case.uses[arch] not in kilnc(*common, "--emit", "ptx").stdout
    ):
        return f"its PTX has no {case.uses[arch]}"
    return None


def main(cases: Iterable[Case]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--kilnc", default="build/bin/kilnc")
    parser.add_argument("--device", default="emulator", choices=("emulator", "reference", "gpu"))
    parser.add_argument("--arch", choices=ARCHS)
    parser.add_argument("--timeout", type=float, default=120)
    options = parser.parse_args()
    if not os.access(options.kilnc, os.X_OK):
        parser.exit(2, f"{options.kilnc} is not built\n")
    if options.device == "gpu":
        require_gpu()
    runs = [
        (case, arch)
        for case in cases
        for arch in case.archs
        if (not options.groups or case.group in options.groups)
        and options.arch in (None, arch)
        and options.device in case.devices
    ]
    failed = 0
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for (case, arch), problem in zip(runs, pool.map(lambda run: fault(*run, options), runs)):
            if problem:
                failed += 1
                print(f"FAIL {arch} {case}: {problem}", flush=True)
    print(f"{len(runs) - failed} passed, {failed} failed")
    return int(failed > 0 or not runs)
