"""The networks of models.h, and a Mixture of Experts composed from PyTorch's operators."""

import torch
from torch import Tensor, nn


def make_mlp(inputs: int, first: int, second: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, 10)
    )


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


def make_cnn(channels: int, size: int) -> nn.Module:
    model = nn.Sequential()
    for inputs, outputs in ((1, channels), (channels, 2 * channels)):
        model.extend([*conv_norm(inputs, outputs, size), nn.ReLU(), nn.MaxPool2d(2)])
    model.extend(
        [nn.Flatten(), nn.Linear(2 * channels * 49, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)]
    )
    return model


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = conv_norm(inputs, outputs, 3, stride), conv_norm(outputs, outputs, 3)
        self.body = nn.Sequential(*first, nn.ReLU(), *second)
        self.skip = nn.Sequential(*(conv_norm(inputs, outputs, 1, stride) if inputs != outputs else []))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.skip(x))


def make_resnet(channels: int) -> nn.Module:
    model = nn.Sequential(*conv_norm(3, channels, 3), nn.ReLU())
    for growth in (1, 1, 1, 2, 1, 1, 2, 1, 1):
        model.append(Residual(channels, channels * growth))
        channels *= growth
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)])
    return model


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), widen, nn.GELU("tanh"), narrow)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt(nn.Module):
    def __init__(self, symbols: int, length: int, width: int, heads: int) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(symbols, width), nn.Embedding(length, width)
        self.body = nn.Sequential(
            *(Block(width, heads) for _ in range(4)), nn.LayerNorm(width), nn.Linear(width, symbols)
        )

    def forward(self, ids: Tensor) -> Tensor:
        return self.body(self.token(ids) + self.position.weight)


def to_experts(tokens: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
    slots = choices.view(-1).argsort(stable=True)
    return tokens.index_select(0, slots // choices.size(1)), slots


def from_experts(rows: Tensor, slots: Tensor, probs: Tensor) -> Tensor:
    sums = rows.new_zeros(probs.size(0), rows.size(1))
    return sums.index_add_(0, slots // probs.size(1), rows * probs.view(-1)[slots].unsqueeze(1))


class MoE(nn.Module):
    def __init__(self, width: int, hidden: int, experts: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.router = nn.Linear(width, experts, bias=False)
        self.ups = nn.ModuleList(nn.Linear(width, 2 * hidden, bias=False) for _ in range(experts))
        self.downs = nn.ModuleList(nn.Linear(hidden, width, bias=False) for _ in range(experts))

    def forward(self, x: Tensor) -> Tensor:
        best, choices = self.router(x).topk(self.k)
        rows, slots = to_experts(x, choices)
        counts = choices.view(-1).bincount(minlength=len(self.ups)).tolist()
        results = []
        for index, group in enumerate(rows.split(counts)):
            gate, up = self.ups[index](group).chunk(2, 1)
            results.append(self.downs[index](nn.functional.silu(gate) * up))
        return from_experts(torch.cat(results), slots, best.softmax(1, dtype=best.dtype))
