"""The four networks of the race, with seeded weights and nothing to download."""

import torch
import torchvision
from torch import nn

TOKENS = 128


class Block(nn.Module):
    """A transformer's layer as written for speed: one projection, and PyTorch's fused attention."""

    def __init__(self, width, heads, normalizes_first):
        super().__init__()
        self.heads = heads
        self.normalizes_first = normalizes_first
        self.projection = nn.Linear(width, 3 * width)
        self.mixing = nn.Linear(width, width)
        self.perceptron = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def attend(self, x, mask):
        width = self.mixing.in_features
        parts = self.projection(x).split(width, dim=-1)
        q, k, v = (part.reshape(*x.shape[:2], self.heads, -1).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        return self.mixing(mixed.transpose(1, 2).reshape(x.shape))

    def forward(self, x, mask=None):
        if self.normalizes_first:
            x = x + self.attend(self.norms[0](x), mask)
            return x + self.perceptron(self.norms[1](x))
        x = self.norms[0](x + self.attend(x, mask))
        return self.norms[1](x + self.perceptron(x))


class MiniLm(nn.Module):
    def __init__(self, width=384):
        super().__init__()
        self.words = nn.Embedding(30522, width)
        self.kinds = nn.Embedding(2, width)
        self.positions = nn.Parameter(torch.randn(TOKENS, width))
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(Block(width, 12, normalizes_first=False) for _ in range(6))

    def forward(self, words, kept, kinds):
        x = self.norm(self.words(words) + self.kinds(kinds) + self.positions)
        mask = (1 - kept[:, None, None, :].to(x.dtype)) * torch.finfo(x.dtype).min
        for block in self.blocks:
            x = block(x, mask)
        return x


class VisionTransformer(nn.Module):
    """ViT-B/16."""

    def __init__(self, width=768):
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, stride=16)
        self.summary = nn.Parameter(torch.randn(1, 1, width))
        self.positions = nn.Parameter(torch.randn(197, width))
        self.blocks = nn.Sequential(*(Block(width, 12, normalizes_first=True) for _ in range(12)))
        self.norm = nn.LayerNorm(width)
        self.classes = nn.Linear(width, 1000)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.summary.expand(x.shape[0], -1, -1), x], dim=1) + self.positions
        return self.classes(self.norm(self.blocks(x))[:, 0])


def images(batch):
    return [torch.randn(batch, 3, 224, 224)]


def sentences(batch):
    words = torch.randint(30522, (batch, TOKENS))
    kept = torch.arange(TOKENS) < torch.randint(TOKENS // 2, TOKENS, (batch, 1))
    return [words, kept.long(), torch.zeros_like(words)]


def settled(network):
    """With the statistics of real batches, since activations would otherwise vanish or overflow."""
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.momentum = None
        nn.init.uniform_(norm.weight, 0.4, 0.8)
        nn.init.uniform_(norm.bias, 0.5, 1.0)
    with torch.no_grad():
        network.train()(*images(4))
    return network


NETWORKS = {
    "resnet50": (lambda: settled(torchvision.models.resnet50()), images),
    "mobilenetv2": (lambda: settled(torchvision.models.mobilenet_v2()), images),
    "minilm": (MiniLm, sentences),
    "vit-b16": (VisionTransformer, images),
}
