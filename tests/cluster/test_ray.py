"""rabbet.ray on a real local cluster. `make test-ray` runs this where only loopback exists."""

import os
import signal
import socket
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import ray
from onnx import parser

import rabbet

ROWS = 400


@pytest.fixture(scope="module", autouse=True)
def cluster():
    # Ray looks for its own address and for cloud providers by reaching outside.
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this with `make test-ray`"
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", PYTHONPATH=str(Path(rabbet.__file__).parents[1]))
    ray.init(
        "local", num_cpus=5, include_dashboard=False, object_store_memory=2**27, _node_ip_address="127.0.0.1"
    )
    yield
    ray.shutdown()


def scaling_model(batch):
    return parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        scaling (float[{batch}, 3] x, float gain) => (float[{batch}, 3] y) <float[3] w = {{1, 2, 3}}> {{
            weighted = Mul(x, w)
            y = Mul(weighted, gain)
        }}""")


def assert_scored(rows, count):
    assert sorted(row["id"] for row in rows) == list(range(count))
    for row in rows:
        np.testing.assert_array_equal(row["y"], 2 * row["id"] * np.array([1, 2, 3]))


def test_no_row_is_lost_when_one_of_two_workers_is_killed(tmp_path, monkeypatch):
    class Watched(rabbet.ray._Scorer):
        """Says who scored each row. One worker is killed between its third batch and handing that back."""

        batches = 0

        def __call__(self, batch):
            scored = super().__call__(batch)
            self.batches += 1
            (tmp_path / f"{os.getpid()}.pid").touch()
            while len(list(tmp_path.glob("*.pid"))) < 2:
                time.sleep(0.05)
            if self.batches == 3 and self.is_first_to_get_here():
                os.kill(os.getpid(), signal.SIGKILL)
            witness = {"pid": os.getpid(), "threads": self.program.threads, "program": id(self.program)}
            return scored | {name: np.full(len(batch["id"]), value) for name, value in witness.items()}

        def is_first_to_get_here(self):
            try:
                (tmp_path / "killed").symlink_to(str(os.getpid()))
            except FileExistsError:
                return False
            return True

    monkeypatch.setattr(rabbet.ray, "_Scorer", Watched)
    model = tmp_path / "model.onnx"
    onnx.save(scaling_model("N"), model, save_as_external_data=True, size_threshold=0)
    items = [{"id": i, "x": np.full(3, i, np.float32)} for i in range(ROWS)]
    dataset = ray.data.from_items(items, override_num_blocks=40)
    scored = rabbet.ray.score(dataset, model, fixed={"gain": 2}, workers=2, cpus=2, batch_size=10)
    model.unlink()  # workers on other machines would not see it
    rows = scored.take_all()

    assert_scored(rows, ROWS)
    pids = {row["pid"] for row in rows}
    assert int(os.readlink(tmp_path / "killed")) in pids
    assert len(pids) >= 2
    assert len({(row["pid"], row["program"]) for row in rows}) == len(pids)
    assert {row["threads"] for row in rows} == {2}


def test_a_fixed_batch_size_and_a_column_of_lists_under_another_name():
    dataset = ray.data.from_items([{"id": i, "features": [float(i)] * 3} for i in range(11)])
    scored = rabbet.ray.score(
        dataset, scaling_model(4), columns={"x": "features"}, fixed={"gain": 2}, workers=1
    )
    assert_scored(scored.take_all(), 11)


def test_a_bad_model_is_refused_before_any_worker_starts():
    with pytest.raises(rabbet.InvalidError):
        rabbet.ray.score(ray.data.range(1), b"not a model")
