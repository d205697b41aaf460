"""Transformers for text, images and speech."""

import huggingface_hub
import onnx
import torch
import transformers

from bench.models.export import SEEDED, Exported, export, trained_or_seeded
from bench.models.vision import images

TOKENS = 128


class FirstOutput(torch.nn.Module):
    """Passes inputs by name and keeps the main output."""

    def __init__(self, network: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.network(**dict(zip(self.names, inputs, strict=True)))[0]


class DecodingStep(torch.nn.Module):
    """Takes a token and each layer's past keys and values. Gives logits and the longer keys and values."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, token: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.network(input_ids=token, cache=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def load(kind: type[transformers.PreTrainedModel], repository: str) -> tuple[torch.nn.Module, str]:
    """The default configuration of each class used here is that of the repository it stands in for."""
    return trained_or_seeded(repository, kind.from_pretrained, lambda: kind(kind.config_class()))


def export_first(
    network: torch.nn.Module, inputs: dict[str, torch.Tensor], output: str, weights: str
) -> Exported:
    return export(FirstOutput(network, list(inputs)), inputs, [output], weights)


def sentences(batch: int) -> dict[str, torch.Tensor]:
    words = torch.randint(1000, 30000, (batch, TOKENS), generator=torch.Generator().manual_seed(1))
    return {
        "input_ids": words,
        "attention_mask": torch.ones_like(words),
        "token_type_ids": torch.zeros_like(words),
    }


def minilm(batch: int = 1) -> Exported:
    """The published ONNX file, whose batch and length are open."""
    inputs = sentences(batch)

    def fetch(repository: str) -> onnx.ModelProto:
        return onnx.load(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"))

    def invent() -> onnx.ModelProto:
        sizes = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
        return export_first(transformers.BertModel(sizes), inputs, "last_hidden_state", SEEDED).model

    model, weights = trained_or_seeded("Xenova/all-MiniLM-L6-v2", fetch, invent)
    return Exported(model, inputs, weights)


def bert() -> Exported:
    network, weights = load(transformers.BertModel, "google-bert/bert-base-uncased")
    return export_first(network, sentences(1), "last_hidden_state", weights)


def vit() -> Exported:
    network, weights = load(transformers.ViTForImageClassification, "google/vit-base-patch16-224")
    return export_first(network, {"pixel_values": images(1)}, "logits", weights)


def whisper_encoder() -> Exported:
    network, weights = load(transformers.WhisperModel, "openai/whisper-tiny")
    spectrogram = torch.rand(1, 80, 3000, generator=torch.Generator().manual_seed(1)) * 2 - 1
    return export_first(network.encoder, {"input_features": spectrogram}, "last_hidden_state", weights)


def gpt2_step() -> Exported:
    network, weights = load(transformers.GPT2LMHeadModel, "openai-community/gpt2")
    words = sentences(1)["input_ids"]
    with torch.no_grad():
        cache = network.eval()(input_ids=words, use_cache=True).past_key_values
    past = {
        f"{index}.{name}": part.contiguous()
        for index, layer in enumerate(cache.layers)
        for name, part in (("key", layer.keys), ("value", layer.values))
    }
    inputs = {"input_ids": words[:, :1].clone()} | {f"past.{name}": part for name, part in past.items()}
    return export(DecodingStep(network), inputs, ["logits", *(f"present.{name}" for name in past)], weights)
