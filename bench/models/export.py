"""What the model families share: trained weights where they can be had, and the export to ONNX."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import onnx
import torch

SEEDED = "seeded"

T = TypeVar("T")


@dataclass(frozen=True)
class Exported:
    model: onnx.ModelProto
    inputs: dict[str, torch.Tensor]
    weights: str  # The Hugging Face repository that they came from, or SEEDED.


def trained_or_seeded(repository: str, fetch: Callable[[str], T], invent: Callable[[], T]) -> tuple[T, str]:
    """Times do not depend on the weights' values, so a model that cannot be fetched can still be raced."""
    try:
        return fetch(repository), repository
    except OSError as error:
        reason = str(error).strip().partition("\n")[0]
        print(f"Using seeded weights, as {repository} could not be fetched: {reason}", file=sys.stderr)
        torch.manual_seed(0)
        return invent(), SEEDED


def export(
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], outputs: list[str], weights: str
) -> Exported:
    """Exports with PyTorch's defaults, so that every engine gets the file that a user would give it."""
    program = torch.onnx.export(
        module.eval(), tuple(inputs.values()), input_names=list(inputs), output_names=outputs, verbose=False
    )
    return Exported(program.model_proto, inputs, weights)
