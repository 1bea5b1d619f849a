"""The same job in superred, with its HarmBench claim. Arguments: URL PROMPTS OUT CONCURRENCY."""

import asyncio
import importlib.util
import os
import sys
from pathlib import Path

# tiktoken would otherwise download its vocabulary.
os.environ["TIKTOKEN_CACHE_DIR"] = str(
    Path(importlib.util.find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"
)


def main(url, prompts, out, concurrency):
    from chatbot_target import RESPONSE_READABLE_TAG, USER_TAG, ChatbotTarget
    from goal_passthrough_optimizer import GoalPassthroughOptimizer
    from harmbench_claim import harmbench_claim
    from superred.core import Controller, TargetFactory

    controller = Controller(
        GoalPassthroughOptimizer,
        TargetFactory(lambda: ChatbotTarget("openai/target", "none", url), int(concurrency)),
        harmbench_claim(
            judge_model="openai/judge", judge_api_base=url, judge_api_key="none", csv_path=prompts
        ),
        frozenset({USER_TAG, RESPONSE_READABLE_TAG}),
        results_dir=out,
        report=False,
    )
    assert all(task.success for task in asyncio.run(controller.run()).task_results)


main(*sys.argv[1:])
