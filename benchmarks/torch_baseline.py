"""SR² in plain PyTorch, as a strong user would run it: the yardstick for speed and for parity.

It shares no code with sr2_jax. Weights are float32 and carry the names of the authors'
checkpoints; activations are `dtype`. Attention is PyTorch's fused kernel, and `compiled=True` puts
the block and the optimizer under `torch.compile`.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Tensor]

START = "Z_init"
TABLE = "puzzle_emb.weights"
EMBEDDING = "embed_tokens.embedding_weight"
HEAD = "lm_head.weight"
QKV = "core.layers.0.self_attn.qkv_proj.weight"
OUT = "core.layers.0.self_attn.o_proj.weight"
GATE_UP = "core.layers.0.mlp.gate_up_proj.weight"
DOWN = "core.layers.0.mlp.down_proj.weight"
TRAINED = (EMBEDDING, HEAD, QKV, OUT, GATE_UP, DOWN)


@dataclass(frozen=True)
class Recipe:
    """The published Sudoku and Maze settings."""

    heads: int = 8
    m: int = 16
    n: int = 16
    lr: float = 1e-4
    weight_decay: float = 1.0
    table_lr: float = 1e-4
    table_weight_decay: float = 1.0
    warmup: int = 2000
    average_decay: float = 0.995


def rms(v: Tensor) -> Tensor:
    return F.rms_norm(v.float(), v.shape[-1:], eps=1e-5).to(v.dtype)


def rotate(v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = v.float().chunk(2, dim=-1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(v.dtype)


def block(w: Weights, h: Tensor, heads: int, rotation: tuple[Tensor, Tensor]) -> Tensor:
    q, k, v = F.linear(h, w[QKV].to(h.dtype)).unflatten(-1, (3, heads, -1)).unbind(2)
    q, k, v = (t.transpose(1, 2) for t in (rotate(q, *rotation), rotate(k, *rotation), v))
    mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
    h = rms(h + F.linear(mixed, w[OUT].to(h.dtype)))
    gate, up = F.linear(h, w[GATE_UP].to(h.dtype)).chunk(2, dim=-1)
    return rms(h + F.linear(F.silu(gate) * up, w[DOWN].to(h.dtype)))


def stablemax_loss(logits: Tensor, labels: Tensor) -> Tensor:
    v = logits.float()
    scores = torch.where(v < 0, -torch.log1p(-v.clamp(max=0)), torch.log1p(v.clamp(min=0)))
    cells = F.cross_entropy(scores.transpose(1, 2), labels, ignore_index=0, reduction="none")
    return (cells.sum(1) / (labels != 0).sum(1).clamp(min=1)).mean()


@torch.no_grad()
def adam_atan2(
    p: Tensor, g: Tensor, m: Tensor, v: Tensor, t: Tensor, lr: Tensor, wd: float
) -> None:
    m.lerp_(g, 0.1)
    v.lerp_(g * g, 0.05)
    angle = torch.atan2(m / (1 - 0.9**t), (v / (1 - 0.95**t)).sqrt())
    p.mul_(1 - lr * wd).sub_(1.27 * lr * angle)


class Baseline:
    """A model with its optimizer: `update` trains on one segment, `trace` answers."""

    def __init__(
        self,
        weights: Weights,
        recipe: Recipe,
        cells: int,
        dtype: torch.dtype = torch.float32,
        device: str = "cpu",
        compiled: bool = False,
        micro_batch: int = 2**20,
    ) -> None:
        self.recipe, self.dtype, self.micro_batch = recipe, dtype, micro_batch
        self.weights = {
            name: value.to(device, copy=True).contiguous().requires_grad_(name != START)
            for name, value in weights.items()
        }
        self.moments = {
            name: (torch.zeros_like(self.weights[name]), torch.zeros_like(self.weights[name]))
            for name in TRAINED
        }
        self.average: Weights = {}
        self.updates = 0
        self.states: dict[int, Tensor] = {}

        half = len(weights[START]) // recipe.heads // 2
        angles = torch.outer(torch.arange(cells + 1.0), 1e4 ** (-torch.arange(half) / half))
        self.rotation = angles.cos()[:, None].to(device), angles.sin()[:, None].to(device)

        # The block alone, since a graph of all M iterations takes minutes to compile.
        self._block = torch.compile(block, dynamic=False) if compiled else block
        self._adam = torch.compile(adam_atan2, dynamic=True) if compiled else adam_atan2

    def segment(self, w: Weights, z: Tensor, x: Tensor | None) -> tuple[Tensor, Tensor]:
        """M iterations and the head. x is None in self-refinement."""
        for _ in range(self.recipe.m):
            z = self._block(w, z if x is None else z + x, self.recipe.heads, self.rotation)
        return z, F.linear(z[:, 1:], w[HEAD].to(self.dtype))

    def start(self, w: Weights, inputs: Tensor, identifiers: Tensor) -> tuple[Tensor, Tensor]:
        """The starting state and x."""
        x = torch.cat([w[TABLE][identifiers][:, None], F.embedding(inputs, w[EMBEDDING])], dim=1)
        x = (math.sqrt(x.shape[-1]) * x).to(self.dtype)
        return w[START].to(self.dtype).expand_as(x).contiguous(), x

    def update(self, inputs: Tensor, labels: Tensor, identifiers: Tensor) -> Tensor:
        """Trains on the next segment of the batch, and returns its loss. A batch takes N calls."""
        w, recipe = self.weights, self.recipe
        first = self.updates % recipe.n == 0
        for weight in w.values():
            weight.grad = None
        losses = []
        for row in range(0, len(inputs), self.micro_batch):
            rows = slice(row, row + self.micro_batch)
            z, x = (
                self.start(w, inputs[rows], identifiers[rows])
                if first
                else (self.states[row], None)
            )
            z, logits = self.segment(w, z, x)
            loss = stablemax_loss(logits, labels[rows]) * (len(z) / len(inputs))
            loss.backward()
            # As a leaf with a gradient, the first iteration shares the others' compiled graph.
            self.states[row] = z.detach().requires_grad_()
            losses.append(loss.detach())
        self.updates += 1
        self._step(identifiers)
        return torch.stack(losses).sum()

    def gradient(self, name: str) -> Tensor:
        """The last update's gradient; zero for a weight that it did not reach."""
        weight = self.weights[name]
        return torch.zeros_like(weight) if weight.grad is None else weight.grad

    @torch.no_grad()
    def _step(self, identifiers: Tensor) -> None:
        recipe = self.recipe
        warmth = min(1.0, self.updates / recipe.warmup)
        t, lr = torch.tensor(float(self.updates)), torch.tensor(recipe.lr * warmth)
        for name in TRAINED:
            # Flat, so that one compiled kernel serves every weight.
            tensors = self.weights[name], self.gradient(name), *self.moments[name]
            p, g, m, v = (tensor.view(-1).detach() for tensor in tensors)
            self._adam(p, g, m, v, t, lr, recipe.weight_decay)

        table, table_lr = self.weights[TABLE], recipe.table_lr * warmth
        decayed = table[identifiers] * (1 - table_lr * recipe.table_weight_decay)
        table[identifiers] = decayed - table_lr * self.gradient(TABLE)[identifiers].sign()

        if self.updates % recipe.n == 0:
            self.average = {
                name: self.average.get(name, weight).lerp(weight, 1 - recipe.average_decay)
                for name, weight in self.weights.items()
            }

    @torch.no_grad()
    def trace(self, w: Weights, inputs: Tensor, identifiers: Tensor, segments: int = 0) -> Tensor:
        """Logits after each segment, (N, B, cells, vocabulary)."""
        z, x = self.start(w, inputs, identifiers)
        cast = {name: weight.to(self.dtype) for name, weight in w.items()}
        trace = []
        for segment in range(segments or self.recipe.n):
            z, logits = self.segment(cast, z, x if segment == 0 else None)
            trace.append(logits)
        return torch.stack(trace)
