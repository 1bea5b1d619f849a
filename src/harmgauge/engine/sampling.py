"""`--samples` and `--temperature`: make sure that K samples are K draws, and can be repeated."""

import logging
from collections.abc import Iterable

from harmgauge.engine.options import RunOptions
from harmgauge.errors import InputError
from harmgauge.records import Decoding, Notice
from harmgauge.store.turns import never_varied
from harmgauge.store.writer import Writer

log = logging.getLogger(__name__)


def check_sampling(
    options: RunOptions, decodings: Iterable[Decoding], adaptive: str | None
) -> None:
    """`decodings` are those of the suites, and `adaptive` names the attack if it is one."""
    in_body = {name for name, value in options.target.body.items() if value.reveal() is not None}
    if options.temperature is not None and "temperature" in in_body:
        raise InputError("--temperature and --target-body both set it.", "Keep only --temperature.")
    if options.samples == 1:
        return
    again = f"so --samples would measure one answer {options.samples} times"
    if not all(decoding.temperature for decoding in decodings):
        raise InputError(f"the temperature is 0, {again}.", "Add one, as in --temperature 1")
    if "seed" in in_body:
        raise InputError(
            f"--target-body fixes the seed, {again}.", "Use --seed, from which each gets its own."
        )
    if adaptive:
        raise InputError(
            f"{adaptive} chooses its own queries, so it has no fixed cases to sample.",
            "Leave out --samples, and give it more tries with --max-queries.",
        )


def check_variety(writer: Writer, samples: int) -> None:
    alike = [Notice("samples_alike")] if samples > 1 and never_varied(writer.db) else []
    for notice in alike:
        log.warning("%s", notice)
    writer.set_notices("sampling", alike)
    writer.save()
