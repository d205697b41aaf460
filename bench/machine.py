"""Says what a race ran on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

from bench.engines import PEERS

VECTOR_FLAGS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
PACKAGES = {"litert": "ai-edge-litert"}


def processor() -> str:
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    name = facts.get("model name", platform.machine())
    family = f" (family {facts['cpu family']}, model {facts['model']})" if "cpu family" in facts else ""
    vectors = [title for flag, title in VECTOR_FLAGS.items() if flag in text.split()]
    return ", ".join([name + family, *vectors[:1], f"{len(os.sched_getaffinity(0))} CPUs"])


def describe_machine() -> dict[str, str]:
    facts = {"Processor": processor(), "System": f"{platform.system()} {platform.release()}"}
    if "RABBET_ISA" in os.environ:
        facts["RABBET_ISA"] = os.environ["RABBET_ISA"]
    return facts | {
        title: importlib.metadata.version(PACKAGES.get(peer, peer)) for peer, title in PEERS.items()
    }
