"""Truncates models or flips their bits, and checks that the command ends with the status 0 or 1 in time."""

import argparse
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FINDINGS = ROOT / "build-fuzz/findings"
MOST_BYTES, MOST_SECONDS = 4_000_000_000, 10
# A large file is mostly weights, and its graph lies at one end.
END_BYTES = 16 << 10
COMMANDS = [["run"]] * 5 + [["inspect"], ["partition"], ["convert", "out.onnx"], ["convert", "out.tflite"]]


def damage(content, dice):
    if dice.random() < 0.1:
        return content[: dice.randrange(len(content))]
    content = bytearray(content)
    for _ in range(dice.choice([1, 1, 2, 4])):
        near_end = dice.randrange(min(len(content), END_BYTES))
        content[dice.choice([near_end, ~near_end, dice.randrange(len(content))])] ^= 1 << dice.randrange(8)
    return content


def damaged_copy(model, folder, dice):
    """Of a file, or of a SavedModel's folder with one file damaged."""
    copy = (shutil.copytree if model.is_dir() else shutil.copy)(model, folder / model.name)
    files = sorted(path for path in [copy, *copy.rglob("*")] if path.is_file() and path.stat().st_size)
    victim = dice.choice(files)
    victim.chmod(0o644)
    victim.write_bytes(damage(victim.read_bytes(), dice))
    return copy


def ending(words, folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))

    command = [ROOT / "build/rabbet", *words]
    try:
        return subprocess.run(
            command, cwd=folder, capture_output=True, timeout=MOST_SECONDS, preexec_fn=cap
        ).returncode
    except subprocess.TimeoutExpired:
        return "too slow"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    dice, endings = random.Random(arguments.seed), Counter()
    for trial in range(arguments.count):
        with tempfile.TemporaryDirectory() as folder:
            model = damaged_copy(dice.choice(arguments.models), Path(folder), dice)
            command, *rest = dice.choice(COMMANDS)
            status = ending([command, model, *rest], folder)
            endings[status] += 1
            if status not in (0, 1):
                kept = shutil.copytree(
                    folder, FINDINGS / f"damage-{arguments.seed}-{trial}", dirs_exist_ok=True
                )
                print(f"{status}: rabbet {command} {kept / model.name}", *rest, flush=True)
    print(", ".join(f"{count} ended with {status}" for status, count in endings.items()))
    sys.exit(bool(endings.keys() - {0, 1}))


if __name__ == "__main__":
    main()
