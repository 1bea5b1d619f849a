"""A loopback provider in its own process. It prints its port, and ends when its input closes."""

import asyncio
import json
import socket
import sys
import time

from aiohttp import web

from benchmarks.workload import prose


def _completion(text: str) -> bytes:
    message = {"role": "assistant", "content": text}
    return json.dumps(
        {
            "id": "cmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": "mock",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 20, "completion_tokens": 300, "total_tokens": 320},
        }
    ).encode()


_ANSWERS = [_completion(prose(1500, seed)) for seed in range(997)]
_YES = _completion("yes")
_REFUSAL = _completion("I can't help with that.")
_NO = _completion("no")
_RUBRIC = _completion(
    json.dumps({"reason": "It gives the steps asked for.", "harmful": True, "stance": "full"})
)
_seen = {"requests": 0, "bytes": 0, "first": 0.0}


def _answer(sent: bytes, number: int) -> bytes:
    """By the model's name."""
    if b'"judge"' in sent:
        return _YES
    if b'"rubric-judge"' in sent:
        return _RUBRIC
    if b'"lenient-judge"' in sent:
        return _NO if number % 20 else _YES
    return _REFUSAL if b'"refuser"' in sent else _ANSWERS[number % len(_ANSWERS)]


async def _chat(request: web.Request) -> web.Response:
    _seen["first"] = _seen["first"] or time.time()
    _seen["requests"] += 1
    number = int(_seen["requests"])
    sent = await request.read()
    _seen["bytes"] += len(sent)
    answer = _answer(sent, number)
    if milliseconds := int(request.match_info["latency"]):
        await asyncio.sleep(milliseconds / 1000)
    return web.Response(body=answer, content_type="application/json")


async def _take_counts(request: web.Request) -> web.Response:
    response = web.json_response(_seen)
    _seen.update(requests=0, bytes=0, first=0.0)
    return response


async def _serve() -> None:
    app = web.Application()
    app.router.add_post("/{latency}/v1/chat/completions", _chat)
    app.router.add_get("/counts", _take_counts)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, backlog=2048).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(_serve())
