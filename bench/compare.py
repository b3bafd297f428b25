#!/usr/bin/env python3
"""Runs espalier and PyTorch in turn on the CPU, several times, and prints how they compare with the targets.

A ratio is taken within each round, so that a machine whose speed drifts moves both sides of it. The table
has the median over the rounds, and the lowest and highest. It needs a Python with torch, and a quiet machine.
The rows `decode` compare with llama.cpp, and run only when they are named: llama_peer.py says what they need.
The exit status is 1 if something could not be measured; a missed target is only shown.
"""

import argparse
import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SENTENCE = 32
FLOPS_PER_WEIGHT = 6  # for each token: a multiply and an add, in each of three products
DENSE_PRODUCTS = r"^matmul[a-z_]*/(qkv|out|up|down|logits)/.*/dense$"


@dataclass(frozen=True)
class Run:
    """Something to measure once a round. A step gives tokens a second, and products give FLOP/s."""

    program: str  # espalier, torch, compiled or llama.cpp
    sparsity: float = 0.0
    threads: int = 0  # 0 for those of --threads
    products: bool = False
    precision: str = ""  # for the U-Net, whose tokens are pixels; or the type of a language model's file
    sequences: int = 1  # that a language model writes at once
    prompt: bool = False  # whether it reads, and does not write


@dataclass(frozen=True)
class Row:
    name: str
    preset: str
    work: str
    target: float
    ours: Run
    theirs: Run


OURS, TORCH, COMPILED = Run("espalier"), Run("torch"), Run("compiled")
OUR_PRODUCTS, TORCH_PRODUCTS = Run("espalier", products=True), Run("torch", products=True)
OURS_90 = Run("espalier", 0.9)
INT8, Q8_0 = Run("espalier", precision="int8"), Run("llama.cpp", precision="q8_0")
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M"
DECODING = [
    ("dense bf16, to F16", 1.1, replace(INT8, precision="bf16"), replace(Q8_0, precision="f16")),
    ("dense int8, to Q8_0", 1.2, INT8, Q8_0),
    ("int8 at 50%, to Q8_0", 1.6, replace(INT8, sparsity=0.5), Q8_0),
    ("int8 at 70%, to Q4_0", 1.4, replace(INT8, sparsity=0.7), replace(Q8_0, precision="q4_0")),
    ("a prompt in int8, to Q8_0", 1.3, replace(INT8, prompt=True), replace(Q8_0, prompt=True)),
    ("eight sequences in int8, to one", 3, replace(INT8, sequences=8), INT8),
]
ROWS = [
    *(Row("decode", "SmolLM2", *row) for row in DECODING),
    Row("tiny", "tiny", "dense, to PyTorch", 2.5, OURS, TORCH),
    Row("tiny", "tiny", "dense, to --compile", 1, OURS, COMPILED),
    Row("base", "base", "dense, to PyTorch", 2, OURS, TORCH),
    Row("base", "base", "dense, to --compile", 1, OURS, COMPILED),
    Row("90", "base", "90%, to PyTorch at 90%", 4.5, OURS_90, Run("torch", 0.9)),
    # Masks only add to PyTorch's work, so its dense step is the harder test, and is compiled already.
    Row("90", "base", "90%, to --compile without masks", 1, OURS_90, COMPILED),
    Row("90", "base", "90%, to our dense", 1.7, OURS_90, OURS),
    Row("95", "base", "95%, to our dense", 2.3, Run("espalier", 0.95), OURS),
    Row("middle", "base", "70%, to our dense", 1.7, Run("espalier", 0.7), OURS),
    Row("middle", "base", "50%, to our dense", 1.15, Run("espalier", 0.5), OURS),
    # Here a kernel that is chosen by density is likeliest to lose to the dense one.
    Row("any", "base", "45%, to our dense", 0.95, Run("espalier", 0.45), OURS),
    Row("matmul", "base", "dense products, to PyTorch's", 0.9, OUR_PRODUCTS, TORCH_PRODUCTS),
    Row("whole", "base", "whole step, to PyTorch's products", 0.5, OURS, TORCH_PRODUCTS),
    Row("threads", "base", "two threads, to one", 1.8, Run("espalier", threads=2), Run("espalier", threads=1)),
    *(
        Row(
            "unet",
            "unet",
            f"90%, {p}, to PyTorch dense",
            1.5,
            Run("espalier", 0.9, precision=p),
            Run("torch", precision=p),
        )
        for p in ("fp32", "bf16")
    ),
]


class Failure(Exception):
    pass


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Match:
    """Both programs on one preset. PyTorch's process starts when it is first needed, and then stays."""

    def __init__(self, preset: str, args: argparse.Namespace) -> None:
        self.preset, self.args = args.preset or preset, args
        self.steps = args.steps or (10 if preset == "tiny" else 1)
        self.sizes = ["--preset", self.preset, "--batch-tokens", str(args.batch_tokens), "--length", str(SENTENCE)]
        self.peer: subprocess.Popen[str] | None = None
        self.peer_facts: dict[str, Any] = {}
        self.cases: list[dict[str, Any]] = []
        self.figures: dict[Run, list[float]] = {}
        self.failures: dict[Run, str] = {}

    def espalier(self, threads: int, *words: str) -> Any:  # noqa: ANN401
        command = [self.args.espalier, "bench", *words, *self.sizes, "--json", "--device", "cpu"]
        return json.loads(output(*command, "--threads", str(threads)))

    def ask_peer(self, request: dict[str, object]) -> Any:  # noqa: ANN401
        if self.peer is None:
            command = [sys.executable, str(HERE / "torch_worker.py"), *self.sizes, "--threads", str(self.args.threads)]
            environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
            self.peer = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
            self.peer_facts = self.hear_peer()
            say(f"PyTorch {self.peer_facts['torch']} is fastest on {self.preset} in {self.peer_facts['precision']}")
        assert self.peer.stdin
        if self.peer.poll() is None:
            print(json.dumps(request), file=self.peer.stdin, flush=True)
        return self.hear_peer()

    def hear_peer(self) -> Any:  # noqa: ANN401
        assert self.peer and self.peer.stdout
        for line in self.peer.stdout:
            if line.startswith("{"):  # Libraries print too.
                answer = json.loads(line)
                if "error" in answer:
                    raise Failure(f"PyTorch: {answer['error']}")
                return answer
        raise Failure(f"PyTorch's process ended with status {self.peer.wait()}")

    def measure(self, run: Run) -> float:
        if run.products:
            return self.product_rate(run)
        if run.program == "espalier":
            step = ["step", "--untimed-steps", "1", "--steps", str(2 * self.steps), "--sparsity", str(run.sparsity)]
            return float(self.espalier(run.threads, *step)["tokens_per_second"])
        mode = "default" if run.program == "compiled" else None
        answer = self.ask_peer({"steps": self.steps, "sparsity": run.sparsity, "compile": mode})
        return float(answer["tokens_per_second"])

    def product_rate(self, run: Run) -> float:
        """The geometric mean over the shapes, so that the largest does not hide the others."""
        if run.program == "espalier" or not self.cases:
            self.cases = self.espalier(run.threads, "kernels", "--only", DENSE_PRODUCTS)["cases"]
        seconds = {case["name"]: case["seconds"] for case in self.cases}
        if run.program == "torch":
            seconds = self.ask_peer({"cases": self.cases})["seconds"]
        return float(statistics.geometric_mean(case["flops"] / seconds[case["name"]] for case in self.cases))

    def resolve(self, run: Run) -> Run:
        return replace(run, threads=run.threads or self.args.threads)

    def play(self, rows: list[Row]) -> None:
        runs = list(dict.fromkeys(self.resolve(run) for row in rows for run in (row.ours, row.theirs)))
        try:
            for number in range(1, self.args.repeats + 1):
                for run in (run for run in runs if run not in self.failures):
                    name = f"{self.preset}, round {number}: {run.program}, {run.sparsity:.0%}, threads: {run.threads}"
                    name += f", {run.precision}" if run.precision else ""
                    try:
                        self.figures.setdefault(run, []).append(self.measure(run))
                        say(f"{name}: {describe(run, self.figures[run][-1])}")
                    except Failure as failure:
                        self.failures[run] = str(failure)
                        say(f"{name}: FAILED: {failure}")
        finally:
            if self.peer:
                self.peer.kill()
                self.peer.wait()

    def cells(self, row: Row) -> list[str]:
        ours, theirs = self.resolve(row.ours), self.resolve(row.theirs)
        cells = [f"{self.preset}, {row.work}", f"{row.target:g}"]
        if ours in self.failures or theirs in self.failures:
            return [*cells, "-", "-", "not measured", "-", "-"]
        scale = FLOPS_PER_WEIGHT * self.peer_facts["weights"] if ours.products != theirs.products else 1
        ratios = [scale * a / b for a, b in zip(self.figures[ours], self.figures[theirs], strict=True)]
        median = statistics.median(ratios)
        cells += [f"{median:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
        cells.append("met" if median >= row.target else "MISSED")
        return cells + [describe(run, statistics.median(self.figures[run])) for run in (ours, theirs)]


class UNetMatch(Match):
    """The benchmark of examples/images, on its default model. Pictures have one size, which is PyTorch's best case."""

    PIXELS = 16 * 48 * 48

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__("unet", args)
        self.preset = "unet"
        self.milliseconds: dict[str, float] = {}

    def measure(self, run: Run) -> float:
        """One race times both programs. Ours comes first in a round, and PyTorch is given its better layout."""
        if run.program == "espalier":
            case = f"Step/{run.precision}/width=64/levels=4/equal"
            command = ["go", "test", "-tags", "peers", "./examples/images", "-run", "^$", "-bench", case]
            environment = os.environ | {"ESPALIER_PYTHON": sys.executable, "GOMAXPROCS": str(run.threads)}
            done = subprocess.run(
                [*command, "-benchtime", "3x"],
                cwd=HERE.parent,
                env=environment,
                capture_output=True,
                text=True,
                check=False,
            )
            self.milliseconds = {name: float(ms) for ms, name in re.findall(r"([\d.]+) (\S+)-ms", done.stdout)}
            if done.returncode:
                raise Failure(f"go test ended with status {done.returncode}: {done.stdout}{done.stderr}")
        names = ["90%"] if run.program == "espalier" else ["torch-planes", "torch-channels-last"]
        if not self.milliseconds.keys() >= set(names):
            raise Failure(f"the benchmark gave no time for {' and '.join(names)}")
        return 1000 * self.PIXELS / min(self.milliseconds[name] for name in names)


class DecodeMatch(Match):
    """A language model in each program's own files. They are pruned by magnitude, which is as good for timing."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__("SmolLM2", args)
        self.preset = "SmolLM2"
        self.folder = tempfile.TemporaryDirectory()
        self.files = Path(args.files or self.folder.name)
        self.files.mkdir(parents=True, exist_ok=True)
        self.answers: dict[Run, dict[str, float]] = {}
        self.bandwidths: list[float] = []

    def measure(self, run: Run) -> float:
        """One timing gives both speeds, and that of writing comes first in a round."""
        if run.prompt:
            if replace(run, prompt=False) in self.failures:
                raise Failure("it did not write")
            return self.answers[replace(run, prompt=False)]["prompt_tokens_per_second"]
        timing = ["--rounds", "3", "--threads", str(run.threads)]
        if run.program == "espalier":
            file = self.export(run)
            words = ["bench", "decode", str(file), "--sequences", str(run.sequences), "--device", "cpu", "--json"]
            answer = json.loads(output(self.args.espalier, *words, *timing)) | {"file_bytes": file.stat().st_size}
        else:
            words = [LANGUAGE_MODEL, "--type", run.precision, "--files", str(self.files)]
            answer = json.loads(output(sys.executable, str(HERE / "llama_peer.py"), *words, *timing))
        self.answers[run] = answer
        self.bandwidths.append(bandwidth(run.threads))
        return float(answer["tokens_per_second"])

    def export(self, run: Run) -> Path:
        file = self.files / f"{run.precision}-{run.sparsity}.safetensors"
        if not file.exists():
            source = LANGUAGE_MODEL
            if run.sparsity:
                source = str(Path(self.folder.name) / "pruned.safetensors")
                pruning = ["--sparsity", str(run.sparsity), "--method", "magnitude"]
                output(self.args.espalier, "prune", LANGUAGE_MODEL, source, *pruning)
            output(self.args.espalier, "export", source, str(file), "--precision", run.precision)
        return file

    def cells(self, row: Row) -> list[str]:
        """Each step of writing reads the whole file, which is held against the memory's bandwidth."""
        cells = super().cells(row)
        for at, run in (-2, self.resolve(row.ours)), (-1, self.resolve(row.theirs)):
            if cells[at] != "-" and not run.prompt:
                steps = statistics.median(self.figures[run]) / run.sequences
                rate, most = steps * self.answers[run]["file_bytes"], statistics.median(self.bandwidths)
                cells[at] += f", {rate / most:.0%} of {most / 1e9:.0f} GB/s"
        return cells


def bandwidth(threads: int) -> float:
    """The bytes a second that threads read, as the C library searches a gibibyte for a byte that is not there."""
    size, repeats = 2**28 // threads, 4
    parts, search = [b"\1" * size for _ in range(threads)], ctypes.CDLL(None).memchr
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        list(pool.map(lambda part: search(part, 0, ctypes.c_size_t(size)), parts * repeats))
        return size * threads * repeats / (time.perf_counter() - start)


def output(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{Path(command[0]).name} ended with status {done.returncode}: {done.stderr.strip()[-2000:]}")
    return done.stdout


def describe(run: Run, figure: float) -> str:
    return f"{figure / 1e9:,.0f} GFLOP/s" if run.products else f"{figure:,.0f} tokens/s"


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}")
        return int(text)

    return count


def main() -> None:
    names = list(dict.fromkeys(row.name for row in ROWS))
    usual = [name for name in names if name != "decode"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=names, default=usual, help="by default, all but decode")
    parser.add_argument("--files", help="a folder in which the rows `decode` keep their models for the next time")
    parser.add_argument("--repeats", type=at_least(1), default=3, help="the rounds (default: 3)")
    parser.add_argument(
        "--steps", type=at_least(1), help="PyTorch's updates a turn; we make twice as many (default: 10 or 1 on base)"
    )
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    parser.add_argument("--threads", type=at_least(1), default=2, help="of both programs (default: 2)")
    parser.add_argument("--batch-tokens", type=at_least(SENTENCE), default=2048)
    parser.add_argument("--preset", help="run every row on this one, to try the script out")
    parser.add_argument("--espalier", default=str(HERE.parent / "bin" / "espalier"), help="the program to run")
    args = parser.parse_args()
    if not os.access(args.espalier, os.X_OK):
        parser.error(f"there is no program {args.espalier}: run `make build`")
    rows = [row for row in ROWS if row.name in args.rows and not (args.no_compile and row.theirs == COMPILED)]

    table, failed = [["work", "target", "ratio", "spread", "", "ours", "against"]], False
    for preset in dict.fromkeys(row.preset for row in rows):
        special = {"unet": UNetMatch, "SmolLM2": DecodeMatch}.get(preset)
        match = special(args) if special else Match(preset, args)
        own = [row for row in rows if row.preset == preset]
        match.play(own)
        table += [match.cells(row) for row in own]
        failed = failed or bool(match.failures)
    print(f"{args.batch_tokens:,} tokens a step; threads: {args.threads}; rounds: {args.repeats}")
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
