#!/usr/bin/env python3
"""Writes the masks that torch.nn.utils.prune gives a few small matrices without ties.

usage: make_masks.py OUT.safetensors

Each method prunes three times: 25% of the rest, 3 more, and half of the rest. The
sizes make some of those counts end in a half, which rounds to even.

  weights/NAME      the matrices
  importance/NAME   positive scores, for the method `scores`
  METHOD/NAME       a byte for each weight: how many of the prunes it survived
"""

import sys
from collections.abc import Callable

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import prune

SHAPES = {"a": (10, 13), "b": (14, 37), "c": (18, 10)}
AMOUNTS = (0.25, 3, 0.5)

Method = Callable[[list[nn.Linear], float], None]


def each(method: Callable[..., object], **options: int) -> Method:
    """Applies one of PyTorch's methods to every module."""

    def apply(modules: list[nn.Linear], amount: float) -> None:
        for module in modules:
            method(module, "weight", amount, **options)

    return apply


def together(scores: list[torch.Tensor] | None) -> Method:
    """Ranks all the modules at once, by magnitude or by the given scores."""

    def apply(modules: list[nn.Linear], amount: float) -> None:
        targets = [(module, "weight") for module in modules]
        importance = dict(zip(targets, scores, strict=True)) if scores else None
        prune.global_unstructured(targets, prune.L1Unstructured, importance_scores=importance, amount=amount)

    return apply


def survivals(method: Method, weights: list[torch.Tensor]) -> list[torch.Tensor]:
    modules = [nn.Linear(w.size(1), w.size(0)) for w in weights]
    for module, w in zip(modules, weights, strict=True):
        module.weight.data.copy_(w)
    counts = [torch.zeros_like(w, dtype=torch.uint8) for w in weights]
    for amount in AMOUNTS:
        method(modules, amount)
        for module, count in zip(modules, counts, strict=True):
            count.add_(module.get_buffer("weight_mask").to(torch.uint8))
    return counts


def main() -> None:
    torch.manual_seed(1)
    weights = [torch.randn(shape) * (1 + i / 2) for i, shape in enumerate(SHAPES.values())]
    scores = [torch.rand(shape) for shape in SHAPES.values()]
    methods = {"global": together(None), "scores": together(scores), "module": each(prune.l1_unstructured)}
    for dim, lines in enumerate(("rows", "columns")):
        methods |= {f"{lines}:l{n}": each(prune.ln_structured, n=n, dim=dim) for n in (1, 2)}
    groups = {"weights": weights, "importance": scores} | {name: survivals(m, weights) for name, m in methods.items()}
    out = {f"{group}/{name}": t for group, ts in groups.items() for name, t in zip(SHAPES, ts, strict=True)}
    save_file(out, sys.argv[1])


if __name__ == "__main__":
    main()
