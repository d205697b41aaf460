"""Rabbet's tables against the readers that are generated from the two schemas."""

import re
import subprocess
from pathlib import Path

import pytest
from ai_edge_litert import schema_py_generated
from binding import BUILD
from circle_schema.v0_10 import circle

SOURCES = {"tflite": [Path(schema_py_generated.__file__)], "circle": Path(circle.__path__[0]).glob("*.py")}
# One struct serves two tables, and one dialect both formats.
RENAMED = {"quantizeddimensions": "blockshape", "adjointlhs": "adjx", "adjointrhs": "adjy"}
UNIONS = {
    "builtin_options": "BuiltinOptions",
    "builtin_options_2": "BuiltinOptions2",
    "details": "QuantizationDetails",
    "array_indices": "SparseIndexVector",
}


def generated_fields(source):
    classes = dict(re.findall(r"^class (\w+)\(object\):(.*?)(?=^\S)", source + "\n#", re.M | re.S))
    fields = {}
    pattern = r"def (\w+)Add([A-Z]\w*)\(builder, \w+\):\s+"
    pattern += r"builder\.Prepend(\w+?)(?:Relative)?Slot\((\d+), .*, (\S+)\)"
    for table, name, kind, slot, default in re.findall(pattern, source):
        item = re.search(rf"def {name}AsNumpy.*?Numpy\(\S+\.(\w+)Flags", classes[table], re.S)
        key = (table, RENAMED.get(name.lower(), name.lower()))
        fields[key] = (int(slot), f"{item[1]}[]" if item else kind, int(float(default)))
    return classes, fields


def members(body):
    return {name: int(value) for name, value in re.findall(r"(\w+) = (-?\d+)", body) if name != "NONE"}


@pytest.mark.parametrize("variant", SOURCES)
def test_the_tables_agree_with_the_generated_schema(variant):
    classes, expected = generated_fields("\n".join(path.read_text() for path in SOURCES[variant]))
    command = [BUILD / "tests/list_tflite_schema", *([variant] if variant == "circle" else [])]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [line.split() for line in listing.splitlines()]
    fields = {
        (row[1], row[2].replace("_", "")): (int(row[3]), row[4], int(row[5]))
        for row in rows
        if row[0] == "field" and row[1] in classes
    }
    if variant == "circle":
        # Older versions of Circle have it.
        assert fields.pop(("SubGraph", "dataformat")) == (5, "Int8", 0)
    assert fields == expected
    assert {row[1]: int(row[2]) for row in rows if row[0] == "op"} == members(classes["BuiltinOperator"])
    for field, union in UNIONS.items():
        tags = {row[2]: int(row[3]) for row in rows if row[:2] == ["tag", field] and row[2] in classes}
        assert tags == members(classes[union])
