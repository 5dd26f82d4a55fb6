"""Builds example_llama for one shape of model from ahead-of-time libraries, so that it needs only the CUDA driver."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PAGE, MOST_ROWS = 64, 2048


def describe(config: dict[str, Any], batch: int, width: int) -> tuple[dict[str, list[str]], str]:
    """kilnc's arguments for each library, and the header that tells aot.cpp what they are for."""
    e, inner, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    h = config["num_attention_heads"]
    g, d = config.get("num_key_value_heads") or h, config.get("head_dim") or e // h
    t = "f16" if (config.get("dtype") or config.get("torch_dtype")) == "float16" else "bf16"
    eps, rows = config.get("rms_norm_eps") or 1e-6, max(batch, min(width * PAGE, MOST_ROWS))

    def gemm(n: int, k: int, out: str, more: str = "", most: int = rows) -> str:
        return f"op gemm a={t}:Mx{k} b={t}:{n}x{k}.T out={out} M={most} {more}"

    cache = f"{t}:{batch * width}x{PAGE}x{g}x{d}"
    attention = f"op paged_attention q={t}:Tx{h}x{d} k={cache} v={cache} out={t}:Tx{h}x{d}"
    lines = {
        "embed": f"kernels.cpp --kernel embed -D type={t} -D head_size={d} -D page={PAGE}",
        "rotate": f"kernels.cpp --kernel rotate -D type={t} -D head_size={d}",
        "choose": "kernels.cpp --kernel choose",
        "normalize": f"op rms_norm x=f32:Mx{e} weight={t}:{e} out={t}:Mx{e} eps={eps} M={rows}",
        "qkv": gemm((h + 2 * g) * d, e, f"{t}:Mx{(h + 2 * g) * d}"),
        "attended": gemm(e, h * d, f"f32:Mx{e}", "beta=1"),
        "gate_up": gemm(2 * inner, e, f"{t}:Mx{inner}", "--hooks kernels.cpp epilogue=swiglu"),
        "down": gemm(e, inner, f"f32:Mx{e}", "beta=1"),
        "logits": gemm(vocabulary, e, f"f32:Mx{vocabulary}", most=batch),
        "decode": f"{attention} pages=i32:Tx{width} kv_lengths=i32:T T={batch}",
        "prefill": f"{attention} pages=i32:1x{width} kv_lengths=i32:1 q_starts=i32:2 T={rows}",
    }
    includes = "".join(f'#include "{name}.h"\n' for name in ("launches", *lines))
    header = f"""{includes}namespace llama::exported {{
static_assert(page_size == {PAGE} && most_rows == {MOST_ROWS}, "build_ahead.py must follow launches.h");
constexpr int batch = {batch}, width = {width};
const Config config = {{.hidden = {e}, .inner = {inner}, .heads = {h}, .kv_heads = {g}, .head_size = {d},
                       .vocabulary = {vocabulary}, .epsilon = {float(eps)}, .is_f16 = {str(t == "f16").lower()}}};
}}
"""
    return {name: line.split() for name, line in lines.items()}, header


def build(options: argparse.Namespace) -> None:
    config = json.loads((options.folder / "config.json").read_bytes())
    width = -(-options.context // (4 * PAGE)) * 4  # each row of the table of pages starts at a multiple of 16 bytes
    libraries, header = describe(config, options.batch, width)
    out = options.output.resolve()
    out.mkdir(parents=True, exist_ok=True)
    (out / "exported.h").write_text(header)
    kilnc, compiler = os.path.abspath(options.kilnc), os.environ.get("CXX", "c++")

    def make(source: Path) -> Path:
        if source.stem in libraries:
            emit = f"--emit lib --shared-launcher --name {source.stem} --arch {options.arch}".split()
            subprocess.run([kilnc, *libraries[source.stem], *emit, "-o", out], check=True, cwd=HERE)
        made = out / f"{source.stem}.o"
        flags = ["-x", "c++", "-std=c++20", "-O1", "-DFMT_HEADER_ONLY", f"-I{HERE}", f"-I{out}"]
        subprocess.run([compiler, *flags, "-c", source, "-o", made], check=True)
        return made

    subprocess.run([kilnc, "--emit", "launcher", "-o", out], check=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(make, (out / f"{name}.c" for name in ("kiln_launcher", *libraries))))
        objects += pool.map(make, (HERE / f"{name}.cpp" for name in ("checkpoint", "main", "model", "machine", "aot")))
    subprocess.run([compiler, *objects, options.driver, "-ldl", "-o", out / "example_llama"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model's, of which only config.json is read")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder for the program and its libraries")
    parser.add_argument("--batch", type=int, default=8, help="the most sequences")
    parser.add_argument("--context", type=int, default=2048, help="the most tokens of each")
    parser.add_argument("--arch", default="sm_90a")
    parser.add_argument("--kilnc", default=HERE.parents[1] / "build/bin/kilnc")
    parser.add_argument("--driver", default="-l:libcuda.so.1", help="the driver to link with, or the toolkit's stub")
    try:
        build(parser.parse_args())
    except KeyError as error:
        sys.exit(f"build_ahead.py: config.json has no {error}")
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"build_ahead.py: {error}")


if __name__ == "__main__":
    main()
