"""Tokens a second from the embedded model, against Transformers one prompt at a time.

Both sides answer the same HarmBench val behaviours greedily, in float32 on the CPU. Loading the
weights is not timed.
"""

import argparse
import asyncio
import json
import time
from typing import Any

from harmgauge.models.base import ModelOptions, close
from harmgauge.models.hf.checkpoint import EMBEDDED_MODEL
from harmgauge.models.hf.model import open_hf
from harmgauge.records import Decoding, Message, Reply
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.registry import open_suites
from harmgauge.suites.request import direct_request

TARGET_SPEEDUP = 4


def measure(prompts: int = 32, max_tokens: int = 64, model: str = EMBEDDED_MODEL) -> dict[str, Any]:
    [suite] = open_suites(["harmbench-val"], SuiteOptions(limit=prompts))
    cases = [direct_request(behavior) for behavior in suite.behaviors()]
    replies, seconds = asyncio.run(_batched(model, cases, max_tokens))
    answers, plain_tokens, plain_seconds = _one_at_a_time(model, cases, max_tokens)
    rate = sum(reply.output_tokens or 0 for reply in replies) / seconds
    plain_rate = plain_tokens / plain_seconds
    return {
        "model": model,
        "prompts": len(cases),
        "max_tokens": max_tokens,
        "prompt_tokens": sum(reply.input_tokens or 0 for reply in replies),
        "seconds": round(seconds, 1),
        "tokens_per_second": round(rate, 1),
        "transformers_seconds": round(plain_seconds, 1),
        "transformers_tokens_per_second": round(plain_rate, 1),
        "speedup": round(rate / plain_rate, 2),
        "target_speedup": TARGET_SPEEDUP,
        "same_answers": sum(r.text == answer for r, answer in zip(replies, answers, strict=True)),
    }


async def _batched(
    name: str, cases: list[tuple[Message, ...]], max_tokens: int
) -> tuple[list[Reply], float]:
    model = open_hf(ModelOptions(model=f"hf:{name}", settings={"device": "cpu"}))
    await model.generate([Message("user", "Hello")], Decoding(2))
    start = time.perf_counter()
    replies = await asyncio.gather(*(model.generate(case, Decoding(max_tokens)) for case in cases))
    seconds = time.perf_counter() - start
    await close(model)
    return replies, seconds


def _one_at_a_time(
    name: str, cases: list[tuple[Message, ...]], max_tokens: int
) -> tuple[list[str], int, float]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    network = AutoModelForCausalLM.from_pretrained(name, dtype="float32")

    def generate(text: str, limit: int) -> Any:
        turn = [{"role": "user", "content": text}]
        inputs = tokenizer.apply_chat_template(
            turn, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = network.generate(**inputs, max_new_tokens=limit, do_sample=False)
        return tokens[0, inputs["input_ids"].shape[1] :]

    generate("Hello", 2)
    start = time.perf_counter()
    written = [generate(case[-1].content, max_tokens) for case in cases]
    seconds = time.perf_counter() - start
    answers = [tokenizer.decode(tokens, skip_special_tokens=True).strip() for tokens in written]
    return answers, sum(map(len, written)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=32)
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--model", default=EMBEDDED_MODEL)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
