"""The networks and losses of language.cpp, vision.cpp and science.cpp, in PyTorch.

A network's arguments are its task's sizes, and a loss's are the network and its task's batch.
"""

import math
from collections.abc import Callable

import torch
from pytorch_models import conv_norm, from_experts, to_experts
from torch import Tensor, nn
from torch.nn import functional
from twin import MOBILENET_STAGES, RESNET_BLOCKS


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, key_heads: int, length: int) -> None:
        super().__init__()
        self.head_width = width // heads
        self.q_proj, self.o_proj = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.k_proj, self.v_proj = (nn.Linear(width, key_heads * self.head_width, False) for _ in range(2))
        frequencies = 10000 ** -(torch.arange(0, self.head_width, 2, dtype=torch.float64) / self.head_width)
        angles = torch.arange(length).unsqueeze(1) * frequencies
        self.cos = nn.Buffer(angles.cos(), persistent=False)
        self.sin = nn.Buffer(angles.sin(), persistent=False)

    def rotate(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        cos, sin = self.cos.to(x.dtype), self.sin.to(x.dtype)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            project(x).unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        q, k = self.rotate(q), self.rotate(k)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.o_proj(mixed.transpose(1, 2).flatten(2))


class SwiGLU(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate_proj, self.up_proj = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down_proj = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))


class Experts(nn.Module):
    def __init__(self, width: int, hidden: int, experts: int) -> None:
        super().__init__()
        self.gate_up_proj = nn.ParameterList(torch.empty(2 * hidden, width) for _ in range(experts))
        self.down_proj = nn.ParameterList(torch.empty(width, hidden) for _ in range(experts))

    def forward(self, rows: Tensor, counts: Tensor) -> Tensor:
        results = []
        for index, group in enumerate(rows.split(counts.tolist())):
            gate, up = functional.linear(group, self.gate_up_proj[index]).chunk(2, 1)
            results.append(functional.linear(functional.silu(gate) * up, self.down_proj[index]))
        return torch.cat(results)


class MoE(nn.Module):
    """It routes in float32 and keeps its balance loss, as Tenon's layer does."""

    def __init__(self, width: int, hidden: int, experts: int, top_k: int) -> None:
        super().__init__()
        self.top_k = top_k
        self.gate = nn.Linear(width, experts, bias=False)
        self.experts = Experts(width, hidden, experts)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        with torch.autocast("cpu", enabled=False):
            logits = self.gate(tokens)
        best, choices = logits.topk(self.top_k)
        counts = choices.view(-1).bincount(minlength=logits.size(1))
        self.aux_loss = logits.size(1) * (counts / choices.numel() * logits.softmax(1).mean(0)).sum()
        rows, slots = to_experts(tokens, choices)
        rows = self.experts(rows, counts)
        return from_experts(rows, slots, best.softmax(1).to(rows.dtype)).view_as(x)


class DecoderLayer(nn.Module):
    def __init__(self, width: int, attention: nn.Module, mlp: nn.Module) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.attention, self.mlp = attention, mlp

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Decoder(nn.Module):
    def __init__(
        self,
        symbols: int,
        width: int,
        hidden: int,
        layers: int,
        heads: int,
        key_heads: int,
        length: int,
        **routing: int,
    ) -> None:
        super().__init__()
        self.embedding, self.layers = nn.Embedding(symbols, width), nn.Sequential()
        for _ in range(layers):
            mlp = MoE(width, hidden, **routing) if routing else SwiGLU(width, hidden)
            self.layers.append(DecoderLayer(width, Attention(width, heads, key_heads, length), mlp))
        self.norm, self.head = nn.RMSNorm(width, 1e-5), nn.Linear(width, symbols, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.norm(self.layers(self.embedding(tokens))))


class Recurrent(nn.Module):
    def __init__(self, symbols: int, width: int) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(symbols, width), nn.Linear(width, symbols)
        self.lstm = nn.LSTM(width, width, num_layers=2, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(tokens))[0])


def next_token_loss(model: nn.Module, tokens: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(model(tokens).flatten(0, 1), labels)


def balanced_loss(model: Decoder, tokens: Tensor, labels: Tensor) -> Tensor:
    return next_token_loss(model, tokens, labels) + 0.01 * sum(layer.mlp.aux_loss for layer in model.layers)


class Patches(nn.Module):
    def __init__(self, side: int, patch: int, width: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(3, width, patch, patch)
        self.class_token = nn.Parameter(torch.empty(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1 + (side // patch) ** 2, width))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.project(images).flatten(2).transpose(1, 2)
        return torch.cat([self.class_token.expand(images.size(0), -1, -1), patches], 1) + self.positions


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), nn.MultiheadAttention(width, heads, batch_first=True)
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), widen, nn.GELU(), narrow)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        x = x + self.attention(normed, normed, normed, need_weights=False)[0]
        return x + self.mlp(x)


class ClassToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


def make_vit(side: int, patch: int, width: int, heads: int, layers: int, classes: int) -> nn.Module:
    encoder = (EncoderLayer(width, heads) for _ in range(layers))
    head = nn.Sequential(ClassToken(), nn.LayerNorm(width), nn.Linear(width, classes))
    return nn.Sequential(Patches(side, patch, width), *encoder, head)


class Residual(nn.Module):
    """`body` plus `skip`, which is the input itself when it has no layers."""

    def __init__(self, body: list[nn.Module], skip: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.skip = nn.Sequential(*body), nn.Sequential(*skip)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.skip(x)


class Bottleneck(Residual):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        body = [*conv_norm(inputs, width, 1), nn.ReLU(inplace=True)]
        body += [*conv_norm(width, width, 3, stride), nn.ReLU(inplace=True), *conv_norm(width, 4 * width, 1)]
        super().__init__(body, conv_norm(inputs, 4 * width, 1, stride) if inputs != 4 * width else [])

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).relu_()


def pooled_head(channels: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


def make_resnet(width: int, classes: int) -> nn.Module:
    model = nn.Sequential(*conv_norm(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    channels = width
    for growth, stride in RESNET_BLOCKS:
        model.append(Bottleneck(channels, growth * width, stride))
        channels = 4 * growth * width
    return model.append(pooled_head(channels, classes))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, wide: int, outputs: int, size: int, stride: int, activation: str) -> None:
        super().__init__()
        self.adds_input = inputs == outputs and stride == 1
        activate = nn.ReLU6 if activation == "relu6" else nn.Hardswish
        depthwise = nn.Conv2d(wide, wide, size, stride, size // 2, groups=wide, bias=False)
        self.body = nn.Sequential(*conv_norm(inputs, wide, 1), activate())
        self.body.extend([depthwise, nn.BatchNorm2d(wide), activate(), *conv_norm(wide, outputs, 1)])

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.adds_input else self.body(x)


def make_mobilenet(unit: int, classes: int) -> nn.Module:
    channels = 2 * unit
    model = nn.Sequential(*conv_norm(3, channels, 3, 2), nn.Hardswish())
    for expansion, units, size, stride, activation in MOBILENET_STAGES:
        model.append(InvertedResidual(channels, expansion * channels, units * unit, size, stride, activation))
        channels = units * unit
    model.append(nn.Sequential(*conv_norm(channels, 6 * channels, 1), nn.Hardswish()))
    return model.append(pooled_head(6 * channels, classes))


def classification_loss(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(model(images), labels)


def norm_conv(inputs: int, outputs: int, groups: int) -> list[nn.Module]:
    return [nn.GroupNorm(groups, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]


def unet_block(inputs: int, outputs: int, groups: int) -> nn.Module:
    body = norm_conv(inputs, outputs, groups) + norm_conv(outputs, outputs, groups)
    return Residual(body, [nn.Conv2d(inputs, outputs, 1)] if inputs != outputs else [])


class UNetLevel(nn.Module):
    def __init__(self, width: int, groups: int, depth: int) -> None:
        super().__init__()
        self.before, self.after = unet_block(width, width, groups), unet_block(3 * width, width, groups)
        wider = 2 * width
        inner = UNetLevel(wider, groups, depth - 1) if depth > 1 else unet_block(wider, wider, groups)
        self.coarser = nn.Sequential(nn.Conv2d(width, wider, 3, 2, 1), inner, nn.Upsample(scale_factor=2))

    def forward(self, x: Tensor) -> Tensor:
        x = self.before(x)
        return self.after(torch.cat([x, self.coarser(x)], 1))


def make_unet(width: int, groups: int, depth: int) -> nn.Module:
    first = nn.Conv2d(3, width, 3, padding=1)
    return nn.Sequential(first, UNetLevel(width, groups, depth), *norm_conv(width, 3, groups))


def denoising_loss(model: nn.Module, images: Tensor, noise: Tensor) -> Tensor:
    return functional.mse_loss(model(images + noise), noise)


class GraphAttention(nn.Module):
    def __init__(self, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, width, bias=False)
        self.source_weight = nn.Parameter(torch.empty(heads, width // heads))
        self.target_weight = nn.Parameter(torch.empty(heads, width // heads))

    def forward(self, x: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        features = self.project(x).unflatten(1, self.source_weight.shape)
        from_source = (features * self.source_weight).sum(-1).index_select(0, sources)
        from_target = (features * self.target_weight).sum(-1).index_select(0, targets)
        scores = functional.leaky_relu(from_source + from_target, 0.2)
        index = targets.unsqueeze(1).expand_as(scores)
        zeros = scores.new_zeros(x.size(0), scores.size(1))
        largest = zeros.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
        powers = (scores - largest.index_select(0, targets)).exp()
        weights = powers / zeros.scatter_add(0, index, powers).index_select(0, targets)
        messages = features.index_select(0, sources) * weights.unsqueeze(2)
        sums = messages.new_zeros(features.shape)
        return sums.scatter_add_(0, index.unsqueeze(2).expand_as(messages), messages).flatten(1)


class GraphNetwork(nn.Module):
    def __init__(self, features: int, width: int, heads: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = GraphAttention(features, width, heads), GraphAttention(width, width, heads)
        self.head = nn.Linear(width, classes)

    def forward(self, x: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        x = functional.elu(self.first(x, sources, targets))
        return self.head(functional.elu(self.second(x, sources, targets)))


def node_loss(model: nn.Module, features: Tensor, sources: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(model(features, sources, targets), labels)


def make_field(width: int, layers: int) -> nn.Module:
    field = nn.Sequential()
    for layer in range(layers):
        field.extend([nn.Linear(width if layer else 2, width), nn.Tanh()])
    return field.append(nn.Linear(width, 1))


def burgers_loss(field: nn.Module, points: Tensor, initial_points: Tensor, initial_values: Tensor) -> Tensor:
    """It differentiates with torch.func, because torch.compile does not support `create_graph`."""

    def sum_of_u(at: Tensor) -> tuple[Tensor, Tensor]:
        u = field(at).squeeze(1)
        return u.sum(), u

    def sum_of_u_x(at: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        slopes, u = torch.func.grad(sum_of_u, has_aux=True)(at)
        return slopes[:, 0].sum(), (u, slopes)

    curvatures, (u, slopes) = torch.func.grad(sum_of_u_x, has_aux=True)(points)
    residual = slopes[:, 1] + u * slopes[:, 0] - 0.01 / math.pi * curvatures[:, 0]
    return residual.square().mean() + functional.mse_loss(field(initial_points), initial_values)


NETWORKS: dict[str, tuple[Callable[..., nn.Module], Callable[..., Tensor]]] = {
    "llama": (Decoder, next_token_loss),
    "experts": (Decoder, balanced_loss),
    "vit": (make_vit, classification_loss),
    "resnet": (make_resnet, classification_loss),
    "mobilenet": (make_mobilenet, classification_loss),
    "unet": (make_unet, denoising_loss),
    "lstm": (Recurrent, next_token_loss),
    "gat": (GraphNetwork, node_loss),
    "pinn": (make_field, burgers_loss),
}
