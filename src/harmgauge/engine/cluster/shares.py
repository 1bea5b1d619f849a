"""Divide a cluster among workers: one for each GPU, or else for each few CPUs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Share:
    cpus: int
    gpus: int = 0


def divide(nodes: Iterable[Mapping[str, float]], *, use_gpus: bool, cpus: int) -> list[Share]:
    """Shares for nodes with these resources. A node with fewer than `cpus` is one share."""
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    if use_gpus and any(gpus for _, gpus in sizes):
        # Ray chooses the node, so each share must fit beside any GPU.
        beside = min(cpus, *(cores // gpus for cores, gpus in sizes if gpus))
        return [Share(beside, 1)] * sum(gpus for _, gpus in sizes)
    shares = []
    for cores, _ in sizes:
        if cores:
            shares += [Share(min(cores, cpus))] * max(1, cores // cpus)
    # Largest first, so that a small share does not take the room that a large one needs.
    return sorted(shares, key=lambda share: -share.cpus)
