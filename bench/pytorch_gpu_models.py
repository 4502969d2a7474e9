"""The networks of gpu_models.h, and a Mixture of Experts on PyTorch's grouped product."""

import torch
from pytorch_models import Block, Residual, conv_norm, from_experts, to_experts
from torch import Tensor, nn


def make_resnet18(channels: int, classes: int) -> nn.Module:
    model = nn.Sequential(*conv_norm(3, channels, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for growth in (1, 1, 2, 1, 2, 1, 2, 1):
        model.append(Residual(channels, channels * growth))
        channels *= growth
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)])
    return model


class Gpt2(nn.Module):
    def __init__(self, symbols: int, length: int, width: int) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(symbols, width), nn.Embedding(length, width)
        nn.init.normal_(self.token.weight, 0, 0.02)
        nn.init.normal_(self.position.weight, 0, 0.02)
        self.body = nn.Sequential(*(Block(width, width // 64) for _ in range(12)), nn.LayerNorm(width))

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.linear(self.body(self.token(ids) + self.position.weight), self.token.weight)


class GroupedMoE(nn.Module):
    """It never waits for the GPU. Autocast does not know the grouped product, so that is cast by hand."""

    def __init__(self, width: int, hidden: int, experts: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.router = nn.Linear(width, experts, bias=False)
        self.ups = nn.Parameter(torch.randn(experts, 2 * hidden, width) / width**0.5)
        self.downs = nn.Parameter(torch.randn(experts, width, hidden) / hidden**0.5)

    def forward(self, x: Tensor) -> Tensor:
        x = x.bfloat16()
        best, choices = self.router(x).topk(self.k)
        rows, slots = to_experts(x, choices)
        experts = torch.arange(self.ups.size(0), device=x.device)
        ends = torch.searchsorted(choices.view(-1)[slots], experts, right=True, out_int32=True)
        gate, up = nn.functional.grouped_mm(rows, self.ups.bfloat16().mT, offs=ends).chunk(2, 1)
        rows = nn.functional.grouped_mm(nn.functional.silu(gate) * up, self.downs.bfloat16().mT, offs=ends)
        return from_experts(rows, slots, best.softmax(1, dtype=best.dtype))
