"""Time CFS beside WEKA, and mRMR beside mrmr-selection and fast-select, and print a Markdown table.

    pip install mrmr-selection fast-select
    python -m benchmarks.reference_selectors DATA_FOLDER [--weka /usr/share/java/weka.jar]

DATA_FOLDER holds `sets/NAME.npz` files with arrays `X` and `y`; a floating-point `y` is a quantity. A peer that is
not installed is left out. Every tool may use all cores. Times leave out imports, compilation, the start of Java and
the reading of files: for WEKA they are its process's time less that of a process that only reads the same file.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import best_time, header, row, size
from dfs import CFSSelector, MRMRSelector

CFS_SETS = ["lsvt", "pd_speech", "madelon", "meltingpoint", "nirsoil", "warpAR10P", "riboflavin"]
F_SETS = ["pd_speech", "madelon", "riboflavin", "emodb_compare"]
MI_SETS = ["pd_speech", "madelon", "warpAR10P", "emodb_compare"]
N_PICKS, N_BINS = 50, 5

Timed = tuple[float, list[int]]  # seconds, and the selected columns


def timed(select: Callable[[], list[int]]) -> Timed:
    selections: list[list[int]] = []
    return best_time(lambda: selections.append(select()), repeats=3, budget=3), selections[-1]


def task_of(y: np.ndarray) -> str:
    return "regression" if y.dtype.kind == "f" else "classification"


def time_dfs(selector: CFSSelector | MRMRSelector, X: np.ndarray, y: np.ndarray) -> Timed:
    selector.set_params(task=task_of(y))
    return timed(lambda: np.argsort(selector.fit(X, y).ranking_)[: selector.n_features_].tolist())


def write_arff(path: Path, X: np.ndarray, y: np.ndarray) -> None:
    kind = "numeric"
    if task_of(y) == "classification":
        classes, y = np.unique(y, return_inverse=True)
        kind = "{" + ",".join(map(str, range(len(classes)))) + "}"
    attributes = "".join(f"@attribute f{j} numeric\n" for j in range(X.shape[1]))
    rows = pd.DataFrame(X, dtype=np.float64).assign(y=y).to_csv(header=False, index=False, na_rep="?")
    path.write_text(f"@relation benchmark\n{attributes}@attribute y {kind}\n@data\n{rows}")


def compare_cfs(jar: Path, X: np.ndarray, y: np.ndarray) -> tuple[Timed, Timed]:
    def java(*arguments: str) -> list[int]:
        output = subprocess.run(["java", "-cp", jar, *arguments], capture_output=True, text=True, check=True).stdout
        found = re.search(r"Selected attributes: ([\d,]+)", output)
        return [int(number) - 1 for number in found[1].split(",")] if found else []

    with tempfile.TemporaryDirectory() as folder:
        write_arff(path := Path(folder, "table.arff"), X, y)
        only_target = ["weka.filters.unsupervised.attribute.Remove", "-V", "-R", "last"]  # little more than reading
        reading, _ = timed(partial(java, *only_target, "-i", str(path)))
        search = ["weka.attributeSelection.CfsSubsetEval", "-s", "weka.attributeSelection.BestFirst"]
        whole, columns = timed(partial(java, *search, "-i", str(path)))
    seconds, ours = time_dfs(CFSSelector(standardize=False), X, y)
    return (seconds, sorted(ours)), (whole - reading, columns)


def compare_f(X: np.ndarray, y: np.ndarray) -> tuple[Timed, Timed]:
    import mrmr

    peer = partial(mrmr.mrmr_regression if task_of(y) == "regression" else mrmr.mrmr_classif, show_progress=False)
    frame, series = pd.DataFrame(X, dtype=np.float64), pd.Series(y)
    peer(frame.iloc[:, :20], series, 2)  # starts its worker processes
    return time_dfs(MRMRSelector(N_PICKS, measure="f"), X, y), timed(partial(peer, frame, series, N_PICKS))


def compare_mi(X: np.ndarray, y: np.ndarray) -> tuple[Timed, Timed]:
    from fast_select import mRMR

    # fast-select needs discrete input, so both tools get the same bins.
    codes = (pd.DataFrame(X).rank().to_numpy() * N_BINS // (len(X) + 1)).astype(np.int32)
    classes = np.unique(y, return_inverse=True)[1]
    mRMR(2, backend="cpu").fit(codes[:, :20], classes)  # compiles it
    peer = timed(lambda: mRMR(N_PICKS, backend="cpu").fit(codes, classes).top_features_.tolist())
    return time_dfs(MRMRSelector(N_PICKS), codes, classes), peer


def agreement(ours: list[int], theirs: list[int]) -> str:
    if ours == theirs:
        return f"identical ({len(ours)})"
    return f"{len(set(ours) & set(theirs))} of {len(theirs)} shared"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weka", type=Path, default=Path("/usr/share/java/weka.jar"))
    parser.add_argument("--sets", nargs="+", help="run every comparison on these sets instead")
    options = parser.parse_args()
    comparisons: list[tuple[str, str, object, Callable[..., tuple[Timed, Timed]], list[str]]] = [
        ("CFS", "WEKA", options.weka.exists() and shutil.which("java"), partial(compare_cfs, options.weka), CFS_SETS),
        ("mRMR, F quotient", "mrmr-selection", find_spec("mrmr"), compare_f, F_SETS),
        ("mRMR, MI difference", "fast-select", find_spec("fast_select"), compare_mi, MI_SETS),
    ]
    header("Method", "Set", "Shape", "dfs (s)", "Peer", "Peer (s)", "Speed-up", "Selection")
    for method, peer, installed, compare, sets in comparisons:
        for name in (options.sets or sets) if installed else []:
            data = np.load(options.data / "sets" / f"{name}.npz")
            X, y = data["X"], data["y"]
            (seconds, ours), (peer_seconds, theirs) = compare(X, y)
            speed_up = f"{peer_seconds / seconds:.1f}x"
            row(method, name, size(X.shape), seconds, peer, peer_seconds, speed_up, agreement(ours, theirs))
    if absent := [peer for _, peer, installed, *_ in comparisons if not installed]:
        print(f"\nNot installed: {', '.join(absent)}.")


if __name__ == "__main__":
    main()
