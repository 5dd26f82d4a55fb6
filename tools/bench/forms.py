"""The kernels that the chooser's menu is taken from, the shapes on which they are timed, and the table of times."""

import csv
import lzma
import random
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layers import LAYERS, model_shapes

ROOT = Path(__file__).resolve().parents[2]
TABLE = ROOT / "tools/bench/h100.csv.xz"
FITTED = ROOT / "compiler/operators/gemm/fitted"
HELD_OUT = (2, 3)  # the seeds that nothing is fitted to
TRAITS = 33
# (N, K) of other models than those of `LAYERS`.
OTHER_LAYERS = (
    *((4096, 4096), (11008, 4096), (4096, 11008), (12288, 4096), (2304, 768), (768, 3072), (2048, 2048), (16384, 2048)),
    *((2048, 8192), (3072, 2048), (5120, 5120), (13824, 5120), (5120, 13824), (1536, 7168), (512, 4096), (10240, 8192)),
    *((8192, 3584), (1152, 896), (9728, 896), (18432, 7168), (7168, 2048), (640, 2560)),
)
OTHER_SIZES = (
    *((size,) * 3 for size in (512, 1024, 2048, 4096, 8192)),
    *((4096, 14336, 4096), (8192, 8192, 512), (3000, 5000, 2504), (1, 14336, 4096), (16, 4096, 14336)),
    *((64, 7168, 7168), (256, 4096, 4096), (512, 512, 32768), (128, 128, 65536)),
)
# The columns to try for each count of the instructions' rows: by whether it is fp8, and whether the product is swapped.
WIDTHS: dict[tuple[bool, bool], dict[int, Sequence[int]]] = {
    (False, True): {
        64: range(8, 161, 8),
        128: range(16, 257, 8),
        192: (*range(48, 193, 8), 208),
        256: range(32, 169, 8),
    },
    (False, False): {
        16: (32, 40, 48, 56, 64, 112),
        64: (*range(16, 65, 8), 80, 96, 112, 128, 192, 256),
        128: (*range(32, 257, 16), 288, 320),
        192: (128, 160, 192),
        256: (96, 112, 128, 144, 160),
    },
    (True, True): {64: (8, 16, 32, 48, 64, 96), 128: (8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160)},
    (True, False): {
        64: (16, 32, 48, 64, 96, 128),
        128: (*range(32, 161, 16), 192, 224, 256),
        192: (96, 128),
        256: (112, 128),
    },
}
THREADS = {16: 128, 64: 128, 128: 256, 192: 384, 256: 256}  # for those rows


class Shape(NamedTuple):
    family: str
    seed: int
    m: int
    n: int
    k: int

    @property
    def is_fp8(self) -> bool:
        return self.family in ("fp8", "deepgemm")


class Form(NamedTuple):
    """`Form` of compiler/operators/gemm/menu.h, after its type."""

    is_fp8: int
    m: int
    n: int
    depth: int
    threads: int
    stages: int
    swapped: int
    cluster_m: int
    cluster_n: int
    merge: int

    def params(self, splits: int) -> dict[str, Any]:
        return {
            "block_m": self.m,
            "block_n": self.n,
            "block_k": self.depth if self.is_fp8 else self.depth // 2,
            "stages": self.stages,
            "threads": self.threads,
            "swap": bool(self.swapped),
            "splits": splits,
            "cluster_m": self.cluster_m,
            "cluster_n": self.cluster_n,
            "merge_in_cluster": self.merge > 1,
            "warm_trips": 1,
        }


# Microseconds for each form and its splits, and for cuBLAS under None.
Times = dict[Shape, dict[tuple[Form, int] | None, float]]


def _stages(is_fp8: bool, m: int, n: int, depth: int, threads: int) -> int:
    """As many as fit beside the barriers, the scales and the staged stores."""
    room, stage = (227 << 10) - 256 - is_fp8 * 3072, (m + n) * depth + is_fp8 * -(-m // 32) * depth
    return min(12, (room - min(64 * threads, 2 * m * n)) // stage)


def _placements(m: int, n: int) -> Iterator[tuple[int, int, int]]:
    for tall, wide in ((1, 1), (2, 1), (1, 2), (2, 2), (1, 4), (4, 1), (2, 4), (4, 2)):
        if tall * wide > 2 and not 64 * 32 <= m * n <= (128 * 144 if tall * wide == 4 else 128 * 80):
            continue
        yield tall, wide, 0
        if tall * wide <= 2 and m * n <= 128 * 256 and (tall * wide == 1 or m * n >= 64 * 48):
            yield tall, wide, 1
    yield from ((1, 1, parts) for parts in (2, 4, 8) if m * n <= 128 * 96 and m * n * (parts - 1) <= 128 * 128)


def all_forms() -> Iterator[Form]:
    for (is_fp8, swapped), widths in WIDTHS.items():
        for rows, columns in ((rows, columns) for rows, each in widths.items() for columns in each):
            m, n = (columns, rows) if swapped else (rows, columns)
            # A trip takes some 220 cycles however small it is. One of fp8 may form two products in turn.
            is_small = rows + columns <= (152 if rows < 128 else 168)
            depths = (128, 256) if is_fp8 and rows <= 128 and columns <= 128 else (256 if is_small else 128,)
            for depth in depths:
                tile = (
                    int(is_fp8),
                    m,
                    n,
                    depth,
                    THREADS[rows],
                    _stages(is_fp8, m, n, depth, THREADS[rows]),
                    int(swapped),
                )
                yield from (Form(*tile, *placement) for placement in _placements(m, n))


def menu_forms() -> list[Form]:
    lists = (FITTED / "forms.inc").read_text().replace("true", "1").replace("false", "0").split("constexpr")[1:]
    rows = [(is_fp8, row) for is_fp8, text in enumerate(lists) for row in re.findall(r"{(\d.*)}", text)]
    return [Form(is_fp8, *map(int, row.split(","))) for is_fp8, row in rows]


def shapes_of(seed: int, layers: Sequence[tuple[int, int]] = LAYERS) -> list[Shape]:
    drawn = [Shape(family, seed, m, n, k) for family, m, n, k in model_shapes(seed, layers)]
    kept = ("decode", "batch", "prefill", "fp8", "deepgemm" if seed == 1 else "")
    # cuBLAS takes block scales only for such a K.
    return [shape for shape in drawn if shape.family in kept and not (shape.is_fp8 and shape.k % 512)]


def timed_shapes() -> list[Shape]:
    return [
        *(shape for seed in (1, *HELD_OUT, 13) for shape in shapes_of(seed)),
        *(shape for seed in range(14, 18) for shape in shapes_of(seed) if shape.is_fp8),
        *shapes_of(11, OTHER_LAYERS),
        *shapes_of(12, OTHER_LAYERS[::-1]),
        *(Shape("other", 0, *sizes) for sizes in OTHER_SIZES),
    ]


def ragged(shapes: Sequence[Shape]) -> list[Shape]:
    """A few of them, with rows that lie across cache lines."""
    return [shape._replace(family="other", k=shape.k + 8) for shape in shapes[::16] if not shape.is_fp8]


def further_shapes() -> list[Shape]:
    """Those on which only the menu is timed. Few tokens are the easiest to choose for, so fewer of those."""
    layers = [*LAYERS, *OTHER_LAYERS]
    shapes = [
        shape for seed in range(20, 26) for shape in shapes_of(seed, random.Random(seed).sample(layers, len(layers)))
    ]
    return [shape for shape in shapes if shape.family != "decode" or shape.seed == 20] + ragged(shapes)


class Ways:
    """The ways to run some shapes that the cost model does not rule out, one to a row, from `kiln-costs`."""

    def __init__(self, program: Path, shapes: Sequence[Shape], forms: Sequence[Form]) -> None:
        lines = [(len(forms),), *forms, *((int(shape.is_fp8), *shape[2:]) for shape in shapes)]
        text = "\n".join(" ".join(map(str, line)) for line in lines)
        written = subprocess.run([program], input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
        rows = np.frombuffer(written, np.float32).reshape(-1, 5 + TRAITS)
        self.shapes, self.forms = shapes, forms
        self.shape, self.form, self.splits, self.is_chosen = rows[:, :4].T.astype(int)
        self.cycles, self.traits = rows[:, 4], rows[:, 5:]

    def __iter__(self) -> Iterator[tuple[Shape, Form, int]]:
        for shape, form, splits in zip(self.shape, self.form, self.splits):
            yield self.shapes[shape], self.forms[form], int(splits)

    def measured(self, times: Times) -> NDArray[np.float64]:
        """NaN for those that were not."""
        return np.array([times.get(shape, {}).get((form, splits), np.nan) for shape, form, splits in self])


def write_times(times: Times, path: Path) -> None:
    with lzma.open(path, "wt", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["family", "seed", "M", "N", "K", "microseconds", *Form._fields, "splits"])
        for shape, each in times.items():
            rows.writerows([*shape, f"{us:.4g}", *((*way[0], way[1]) if way else ())] for way, us in each.items())


def read_times(path: Path) -> Times:
    times: Times = defaultdict(dict)
    with lzma.open(path, "rt", newline="") as file:
        for family, *fields in list(csv.reader(file))[1:]:
            way = [int(field) for field in fields[5:]]
            shape = Shape(family, *map(int, fields[:4]))
            times[shape][(Form(*way[:-1]), way[-1]) if way else None] = float(fields[4])
    return dict(times)


def forms_in(times: Times) -> list[Form]:
    return sorted({way[0] for each in times.values() for way in each if way})
