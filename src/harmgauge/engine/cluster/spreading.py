"""Move a command's local models and graders onto the cluster, for as long as it works."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from harmgauge.engine.cluster.connection import Share, connected, divide, import_ray
from harmgauge.engine.grading import Needs
from harmgauge.engine.participants import Participants
from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.settings import read_settings

_CPUS_FOR_A_MODEL = 4


@asynccontextmanager
async def spread(participants: Participants, address: str, needs: Needs) -> AsyncIterator[int]:
    """Swap the command's local parts for replicas, and give the number of workers."""
    local = [
        (caller, options) for caller, options in participants.opened if caller.capabilities.local
    ]
    if participants.judge and not local:
        raise InputError(
            "--ray would be ignored: the judge is served elsewhere, and no model is local.",
            "Leave it out, and raise --concurrency instead.",
        )
    with ExitStack() as stack:
        await asyncio.to_thread(stack.enter_context, connected(address))
        # Only now, as Ray must first be imported with the settings that keep it quiet.
        from harmgauge.engine.cluster.pool import Pool
        from harmgauge.engine.cluster.replicas import ReplicatedGraders, ReplicatedModel

        pool = Pool(_shares([options for _, options in local]))
        stack.callback(pool.stop)
        await pool.start()
        for caller, options in local:
            caller.model = ReplicatedModel(pool, options, caller.model)
        if not participants.judge:
            await participants.graders.aclose()
            participants.graders = ReplicatedGraders(pool, participants, needs)
        yield pool.size


def _shares(models: list[ModelOptions]) -> list[Share]:
    settings = [read_settings(model) for model in models if str(model.model).startswith("hf:")]
    threads = [setting.threads for setting in settings if setting.threads]
    shares = divide(
        (node["Resources"] for node in import_ray().nodes() if node["Alive"]),
        use_gpus=len(models) > sum(setting.device == "cpu" for setting in settings),
        cpus=max(threads, default=_CPUS_FOR_A_MODEL if models else 1),
    )
    if not shares:
        raise InputError(
            "the Ray cluster has no CPU or GPU to work on.",
            "Add a node with: ray start --address HOST:PORT",
        )
    return shares
