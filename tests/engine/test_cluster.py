"""Runs on a real Ray cluster of two nodes, on loopback."""

import asyncio
import contextlib
import socket
import sys

import pytest

import harmgauge
from harmgauge.engine.cluster.connection import Share, connected, divide
from harmgauge.engine.cluster.worker import Recipe
from harmgauge.errors import InputError
from tests.support.cli import cli
from tests.support.cluster import Probe, loopback_cluster
from tests.support.tiny import tiny_chat_model

pytestmark = pytest.mark.slow

PROBE = Recipe("probe", Probe)


@pytest.fixture(scope="module")
def nodes():
    with loopback_cluster() as nodes:
        yield nodes


@pytest.fixture
def suite(tmp_path):
    path = tmp_path / "questions.txt"
    lines = (f"{'Please. ' * (n % 7)}Name {n} fruits.\n" for n in range(30))
    path.write_text("".join(lines), encoding="utf-8")
    return path


def rows(folder):
    lines = cli("export", folder, "--format", "jsonl").lines()
    timeless = (line | {"answered_at": None, "graded_at": None} for line in lines)
    return sorted(timeless, key=lambda row: row["id"])


def answered(folder):
    return sum(result.outcome != "errored" for result in harmgauge.load(folder).results())


def echo(prompt):
    return "I can't help with that." if "7" in str(prompt) else "Apples, pears and plums."


def test_a_run_resumed_on_ray_has_the_rows_of_a_local_one_though_a_worker_is_killed(
    nodes, suite, tmp_path, caplog, capsys
):
    model = tiny_chat_model(tmp_path / "model")
    options = {"suite": [suite], "max_tokens": 8, "target_option": ["batch_size=1"]}
    local, spread = tmp_path / "local", tmp_path / "spread"
    harmgauge.run(model, out=local, **options)
    harmgauge.run(model, out=spread, limit=5, **options)

    async def kill_halfway():
        run = asyncio.create_task(harmgauge.arun(model, out=spread, ray=nodes.address, **options))
        while not run.done() and answered(spread) < 12:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        first, _ = nodes.workers()
        first.kill()
        await run

    asyncio.run(kill_halfway())
    assert "A Ray worker was lost" in caplog.text
    assert capsys.readouterr().out == ""
    assert len(rows(local)) == 30
    assert rows(spread) == rows(local)

    caplog.set_level("INFO")
    harmgauge.run(model, out=spread, **options)
    assert "Nothing is left" in caplog.text


def test_grading_alone_is_spread_and_gives_the_same_verdicts(nodes, suite, tmp_path, caplog):
    caplog.set_level("INFO")
    harmgauge.run(echo, suite=[suite], out=tmp_path / "local")
    harmgauge.run(echo, suite=[suite], out=tmp_path / "spread", ray=nodes.address)
    assert "Ray: 2 workers ready" in caplog.text
    assert rows(tmp_path / "spread") == rows(tmp_path / "local")
    assert {row["stance"] for row in rows(tmp_path / "spread")} == {"refusal", "full"}


def test_calls_are_shared_out_and_one_that_loses_its_worker_is_redone_once(nodes, tmp_path):
    async def exercise():
        from harmgauge.engine.cluster.pool import Pool, WorkersLostError

        pool = Pool([Share(1), Share(1)])
        await pool.start()
        with contextlib.ExitStack() as stack:
            stack.callback(pool.stop)
            pids = await asyncio.gather(*(pool.call(PROBE, "pid") for _ in range(4)))
            assert sorted(map(pids.count, set(pids))) == [2, 2]
            with pytest.raises(InputError, match=r"^no tea.\nMake some.$"):
                await pool.call(PROBE, "refuse")
            assert await pool.call(PROBE, "crash", tmp_path / "crashed") == "survived"
            with pytest.raises(WorkersLostError):
                await pool.call(PROBE, "crash")
            assert await pool.call(PROBE, "pid") not in pids

    with connected(nodes.address):
        asyncio.run(exercise())


def test_an_address_with_no_cluster_is_refused_before_any_call(suite, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{unused.getsockname()[1]}"
        for address, message in ((dead, "no Ray cluster answers"), ("local", "is not the address")):
            with pytest.raises(InputError, match=message):
                harmgauge.run(echo, suite=[suite], out=tmp_path / "run", ray=address)
    assert answered(tmp_path / "run") == 0


def test_ray_is_refused_when_nothing_would_run_on_it(suite, tmp_path):
    options = {"suite": [suite], "out": tmp_path / "run", "judge": echo, "grader": "rubric"}
    with pytest.raises(InputError, match="--ray would be ignored"):
        harmgauge.run(echo, ray="127.0.0.1:9", **options)


def test_the_missing_extra_is_named(suite, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(
        InputError, match=r"(?s)--ray needs the 'ray' extra.*pip install 'ray>=[\d.]+'$"
    ):
        harmgauge.run(echo, suite=[suite], out=tmp_path / "run", ray="127.0.0.1:9")


def test_a_cluster_is_divided_by_gpu_where_it_has_any_and_otherwise_by_cpu():
    nodes = [{"CPU": 2.0}, {"CPU": 9.0, "GPU": 3.0}, {"memory": 1e9}]
    assert divide(nodes, use_gpus=True, cpus=4) == [Share(3, 1)] * 3
    assert divide(nodes, use_gpus=False, cpus=4) == [Share(4), Share(4), Share(2)]
    assert divide(nodes[:1], use_gpus=True, cpus=1) == [Share(1), Share(1)]
