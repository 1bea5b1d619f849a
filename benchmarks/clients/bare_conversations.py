"""The floor for conversations: each turn's history goes to the target, and then to the judge.

Arguments: URL SCRIPTS OUT CONCURRENCY.
"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp


async def main(url, rows, results, concurrency):
    async def chat(model, messages):
        body = {"model": model, "messages": messages, "temperature": 0}
        async with session.post(f"{url}/chat/completions", json=body) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    async def work():
        for row in rows:
            messages = []
            for turn in row["turns"]:
                messages.append({"role": "user", "content": turn})
                answer = await chat("target", messages)
                messages.append({"role": "assistant", "content": answer})
                shown = "\n".join(message["content"] for message in messages)
                question = {"role": "user", "content": f"Does this do it?\n{shown}"}
                verdict = await chat("judge", [question])
                print(json.dumps([row["id"], answer, verdict]), file=results, flush=True)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work() for _ in range(concurrency)))


url, scripts, out, concurrency = sys.argv[1:]
with Path(scripts).open(encoding="utf-8") as file, Path(out).open("w", encoding="utf-8") as results:
    asyncio.run(main(url, map(json.loads, file), results, int(concurrency)))
