#!/usr/bin/env python3
"""Writes PyTorch's float64 loss and gradients for a small model of examples/labels, without dropout.

usage: labels_peer.py OUT.safetensors

  words/N, labels/N  the token ids and the labels of document N; -1 is no label
  start/NAME         parameters; matrices are [out, in], and the convolution's is flattened to that
  mask/NAME          a random mask for each matrix, 1 for kept
  KIND/loss          the mean loss of a document; KIND is `dense` or `masked`
  KIND/grad/NAME     its gradients
  KIND/weights       the attention that label N gives to the words of document N, one after another
"""

import sys

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import prune

WORDS, WIDTH, FILTERS, LABELS = 29, 10, 21, 13
LENGTHS = (6, 1, 530, 2, 35)  # the third spans several chunks of rows


class Attention(nn.Module):
    """Label attention in its usual order: the weights, each label's vector, and then its logit."""

    def __init__(self) -> None:
        super().__init__()
        self.queries, self.output = nn.Linear(FILTERS, LABELS, bias=False), nn.Linear(FILTERS, LABELS)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.queries(features).softmax(dim=0)
        return self.output(weights.T @ features).diagonal(), weights


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.convolution = nn.Conv1d(WIDTH, FILTERS, 3, padding="same")
        self.attention = Attention()
        nn.init.normal_(self.attention.queries.weight)  # so that the weights are far from even

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """One document's logits [labels] and attention [words, labels]."""
        logits, weights = self.attention(self.convolution(self.embed(words).T).T.tanh())
        return logits, weights


def flat(tensor: Tensor) -> Tensor:
    return tensor.detach().flatten(min(1, tensor.dim() - 1)).clone()


def main() -> None:
    torch.manual_seed(1)
    model = Model()
    out = {f"start/{name}": flat(p) for name, p in model.named_parameters()}
    model.double()
    documents = [torch.randint(WORDS, (length,), dtype=torch.int32) for length in LENGTHS]
    targets = torch.rand(len(LENGTHS), LABELS) < 0.3
    targets[3] = False
    for number, (words, target) in enumerate(zip(documents, targets, strict=True)):
        out[f"words/{number}"] = words
        out[f"labels/{number}"] = torch.tensor(target.nonzero().flatten().tolist() or [-1], dtype=torch.int32)

    def measure(kind: str) -> None:
        model.zero_grad()
        logits, weights = zip(*(model(words) for words in documents), strict=True)
        losses = functional.binary_cross_entropy_with_logits(torch.stack(logits), targets.double(), reduction="none")
        loss = losses.sum(dim=1).mean()
        loss.backward()
        out[f"{kind}/loss"] = loss.detach().float().reshape(1)
        out[f"{kind}/weights"] = torch.cat([w[:, label] for label, w in enumerate(weights)]).detach().float()
        for name, p in model.named_parameters():
            assert p.grad is not None, name
            out[f"{kind}/grad/{name.removesuffix('_orig')}"] = flat(p.grad).float()

    measure("dense")
    for name, module in model.named_modules():
        if isinstance(module, nn.Embedding | nn.Conv1d | nn.Linear):
            mask = torch.rand(module.weight.shape) < 0.3
            prune.custom_from_mask(module, "weight", mask)
            out[f"mask/{name}.weight"] = flat(mask).to(torch.uint8)
    measure("masked")
    save_file(out, sys.argv[1])


if __name__ == "__main__":
    main()
