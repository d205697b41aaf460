"""The models that the benchmark knows by name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    title: str
    recipe: str  # A function of bench.models, named rather than imported because PyTorch is slow to load.
    arguments: tuple[str | int, ...] = ()


# The geometric mean is taken over these.
SUITE = {
    "resnet50": Entry("ResNet-50", "vision:convolutional", ("resnet50.a1_in1k",)),
    "resnet18": Entry("ResNet-18", "vision:convolutional", ("resnet18.a1_in1k",)),
    "mobilenetv2": Entry("MobileNetV2", "vision:convolutional", ("mobilenetv2_100.ra_in1k",)),
    "efficientnet-b0": Entry("EfficientNet-B0", "vision:convolutional", ("efficientnet_b0.ra_in1k",)),
    "minilm": Entry("MiniLM-L6, 128 tokens", "transformer:minilm"),
    "bert-base": Entry("BERT-base, 128 tokens", "transformer:bert"),
    "bilstm": Entry("BiLSTM, 2 layers of 256, 100 steps", "untrained:bilstm"),
}

OTHERS = {
    "vit-b16": Entry("ViT-B/16", "transformer:vit"),
    "whisper-tiny-encoder": Entry("Whisper-tiny's encoder", "transformer:whisper_encoder"),
    "gpt2-step": Entry("GPT-2, one token after 128", "transformer:gpt2_step"),
    "dlrm": Entry("DLRM, batch 128", "untrained:dlrm", (128,)),
    "resnet50-batch16": Entry("ResNet-50, batch 16", "vision:convolutional", ("resnet50.a1_in1k", 16)),
    "minilm-batch16": Entry("MiniLM-L6, 128 tokens, batch 16", "transformer:minilm", (16,)),
}

# These have a geometric mean of their own. A recipe here is a function of keras.applications.
TFLITE_SUITE = {
    "tflite-mobilenetv2": Entry("MobileNetV2 (TFLite)", "MobileNetV2"),
    "tflite-mobilenetv3-small": Entry("MobileNetV3-Small (TFLite)", "MobileNetV3Small"),
    "tflite-efficientnet-b0": Entry("EfficientNet-B0 (TFLite)", "EfficientNetB0"),
    "tflite-resnet50": Entry("ResNet-50 (TFLite)", "ResNet50"),
}

# So do these. MiniLM has only its products quantized, since its answers are noise if every op is.
INT8_SUITE = {
    f"{name}-int8": Entry(f"{SUITE[name].title} (int8)", "quantized:static", (name, *ops))
    for name, *ops in (("resnet50",), ("mobilenetv2",), ("minilm", "MatMul"))
}

SUITES = {".onnx": SUITE, ".tflite": TFLITE_SUITE}
CATALOG = SUITE | OTHERS | INT8_SUITE | TFLITE_SUITE
