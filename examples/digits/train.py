"""Trains the classifier behind `make run`, and writes digits.onnx and seven.png beside this file.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, 1998, CC BY 4.0). The packages are pinned in requirements.txt.
"""

from pathlib import Path

import onnx
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

FOLDER = Path(__file__).parent
SEED = 0
EPOCHS = 30
BATCH = 32
FULL_INK = 16


def make_network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()


def save_model(classifier: nn.Module, images: Tensor) -> None:
    model = torch.onnx.export(
        classifier,
        (images,),
        input_names=["image"],
        output_names=["scores"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    ).model_proto
    # The exporter notes stack traces, which hold the paths of the machine that it ran on.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
    onnx.save(model, FOLDER / "digits.onnx")


def save_image(image: Tensor, name: str) -> None:
    Image.fromarray((255 * image[0]).round().byte().numpy()).save(FOLDER / name)


def main() -> None:
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / FULL_INK, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    seen, held_out = train_test_split(range(len(labels)), test_size=0.2, stratify=labels, random_state=SEED)

    network = make_network()
    train(network, images[seen], labels[seen])
    classifier = nn.Sequential(network, nn.Softmax(dim=1)).eval()
    right = int((classifier(images[held_out]).argmax(dim=1) == labels[held_out]).sum())
    print(f"{right} of {len(held_out)} held-out digits are right ({right / len(held_out):.1%})")

    save_model(classifier, images[held_out])
    save_image(next(images[index] for index in held_out if labels[index] == 7), "seven.png")


if __name__ == "__main__":
    main()
