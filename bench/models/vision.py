"""Image classifiers, at 224 x 224."""

import timm
import torch

from bench.models.export import Exported, export, trained_or_seeded


def images(batch: int) -> torch.Tensor:
    return torch.randn(batch, 3, 224, 224, generator=torch.Generator().manual_seed(1))


def calibrated(network: torch.nn.Module) -> torch.nn.Module:
    """Gives each batch norm the statistics of its input.

    Without them an untrained network's activations shrink to nothing, and any engine passes the error check.
    """
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(8, 3, 224, 224))
    return network


def convolutional(name: str, batch: int = 1) -> Exported:
    network, weights = trained_or_seeded(
        f"timm/{name}",
        lambda repository: timm.create_model(f"hf-hub:{repository}", pretrained=True),
        lambda: calibrated(timm.create_model(name)),
    )
    return export(network, {"image": images(batch)}, ["logits"], weights)
