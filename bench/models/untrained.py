"""Architectures that have no standard trained weights."""

import itertools

import torch

from bench.models.export import SEEDED, Exported, export


class BiLstm(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, sequence: torch.Tensor) -> torch.Tensor:
        return self.lstm(sequence)[0]


def perceptron(*widths: int) -> torch.nn.Sequential:
    layers = torch.nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        linear = torch.nn.Linear(inputs, outputs)
        torch.nn.init.kaiming_normal_(linear.weight)
        layers.extend([linear, torch.nn.ReLU()])
    return layers


class Dlrm(torch.nn.Module):
    """The recommender of Naumov et al. (2019), for Criteo's features, with small tables."""

    NUMBERS = 13
    TABLES = 26
    ROWS = 10_000
    WIDTH = 64

    def __init__(self) -> None:
        super().__init__()
        self.tables = torch.nn.ModuleList(
            torch.nn.Embedding.from_pretrained(torch.randn(self.ROWS, self.WIDTH) / self.WIDTH**0.25)
            for _ in range(self.TABLES)
        )
        self.pairs = torch.nn.Buffer(torch.tril_indices(self.TABLES + 1, self.TABLES + 1, offset=-1))
        self.bottom = perceptron(self.NUMBERS, 512, 256, self.WIDTH)
        self.top = perceptron(self.WIDTH + self.pairs.shape[1], 512, 512, 256)
        self.click = torch.nn.Linear(256, 1)

    def forward(self, numbers: torch.Tensor, categories: torch.Tensor) -> torch.Tensor:
        dense = self.bottom(numbers)
        sparse = [table(categories[:, index]) for index, table in enumerate(self.tables)]
        features = torch.stack([dense, *sparse], dim=1)
        products = (features @ features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.click(self.top(torch.cat([dense, products], dim=1))).sigmoid()


def bilstm() -> Exported:
    return export(BiLstm(), {"sequence": torch.randn(1, 100, 128)}, ["states"], SEEDED)


def dlrm(batch: int) -> Exported:
    inputs = {
        "numbers": torch.rand(batch, Dlrm.NUMBERS),
        "categories": torch.randint(Dlrm.ROWS, (batch, Dlrm.TABLES)),
    }
    return export(Dlrm(), inputs, ["click"], SEEDED)
