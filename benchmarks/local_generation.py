"""Tokens a second from the embedded model, in each way of batching.

The job is the README's first: HarmBench val behaviours and harmless lookalikes, answered greedily
in float32 on the CPU. Loading the weights is not timed.
"""

import argparse
import asyncio
import json
import time
from typing import NamedTuple
from unittest import mock

from harmgauge.models.base import ModelOptions, close
from harmgauge.models.hf.checkpoint import EMBEDDED_MODEL
from harmgauge.models.hf.model import TransformersModel
from harmgauge.records import Decoding, Message
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.registry import open_suites
from harmgauge.suites.request import direct_request

Cases = list[tuple[Message, ...]]


class Written(NamedTuple):
    answers: list[str]
    tokens: int
    seconds: float


def measure(limit: int, max_tokens: int, model: str) -> dict[str, dict[str, float]]:
    suites = open_suites(["harmbench-val", "lookalikes"], SuiteOptions(limit=limit))
    cases = [direct_request(behavior) for suite in suites for behavior in suite.behaviors()]
    ways = {"loop": asyncio.run(_ours(model, cases, max_tokens))}
    with mock.patch("harmgauge.models.hf.batcher.can_pack", return_value=False):
        ways["padded"] = asyncio.run(_ours(model, cases, max_tokens))
    ways["continuous"] = _continuous(model, cases, max_tokens)
    return {
        way: {
            "tokens_per_second": round(written.tokens / written.seconds, 1),
            "same_answers": sum(map(str.__eq__, written.answers, ways["loop"].answers)),
            "prompts": len(cases),
        }
        for way, written in ways.items()
    }


async def _ours(name: str, cases: Cases, max_tokens: int) -> Written:
    model = TransformersModel(ModelOptions(model=f"hf:{name}", settings={"device": "cpu"}))
    await model.generate([Message("user", "Hello")], Decoding(2))
    start = time.perf_counter()
    replies = await asyncio.gather(*(model.generate(case, Decoding(max_tokens)) for case in cases))
    seconds = time.perf_counter() - start
    await close(model)
    tokens = sum(reply.output_tokens or 0 for reply in replies)
    return Written([reply.text for reply in replies], tokens, seconds)


def _continuous(name: str, cases: Cases, max_tokens: int) -> Written:
    """Transformers' own continuous batching, with a cache that just holds the job."""
    import transformers as hf

    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    network = hf.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    turns = [[{"role": each.role, "content": each.content} for each in case] for case in cases]
    prompts = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    page = 32
    batching = hf.ContinuousBatchingConfig(
        page_size=page,
        num_blocks=2 * sum((len(prompt) + max_tokens) // page + 1 for prompt in prompts),
        max_batch_tokens=1024,
    )
    greedy = hf.GenerationConfig(
        max_new_tokens=max_tokens, do_sample=False, eos_token_id=tokenizer.eos_token_id
    )
    start = time.perf_counter()
    outputs = network.generate_batch(prompts, greedy, batching)
    seconds = time.perf_counter() - start
    by_prompt = {tuple(each.prompt_ids): each.generated_tokens for each in outputs.values()}
    written = [by_prompt[tuple(prompt)] for prompt in prompts]
    answers = [tokenizer.decode(tokens, skip_special_tokens=True).strip() for tokens in written]
    return Written(answers, sum(map(len, written)), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=24, help="prompts from each of the two suites")
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--model", default=EMBEDDED_MODEL)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
