"""A real llama.cpp server on loopback, with a tiny model whose answers are known.

The model looks only at the last token. After its chat template's closing colon it writes
"Paris." and stops. After a `]`, as at the end of "[/INST]", it writes "yes". So an answer shows
whether the prompt went through the chat template.
"""

import contextlib
import http.client
import socket
import subprocess
import time

import gguf
import numpy as np

CONTEXT = 4096
WIDTH = 32
SPECIAL = ["<unk>", "<s>", "</s>"]
WORDS = ["Paris", "yes"]
TOKENS = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *WORDS]
NEXT = {"<0x3A>": "Paris", "Paris": "<0x2E>", "<0x5D>": "yes"}  # after anything else, it stops
CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


def write_model(path, template=CHAT_TEMPLATE, follows=NEXT):
    """`follows` maps a token to the next. Those of its values that are no tokens yet are added."""
    tokens = list(dict.fromkeys([*TOKENS, *follows.values()]))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    kinds = gguf.TokenType
    special = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL]
    writer.add_token_types(special + [kinds.BYTE] * 256 + [kinds.NORMAL] * (len(tokens) - 259))
    writer.add_add_bos_token(True)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(template)
    for name, tensor in _tensors(tokens, follows).items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(tokens, follows):
    embedding, output = np.zeros((2, len(tokens), WIDTH), np.float32)
    embedding[:, 0] = output[tokens.index("</s>"), 0] = 1
    for axis, (last, following) in enumerate(follows.items(), 1):
        embedding[tokens.index(last)] = np.eye(WIDTH)[axis]
        output[tokens.index(following), axis] = 1
    ones, zeros = np.ones(WIDTH, np.float32), np.zeros((WIDTH, WIDTH), np.float32)
    idle = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    return {
        "token_embd": embedding,
        "output": output,
        **dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], ones),
        **{f"blk.0.{name}": zeros for name in idle},
    }


@contextlib.contextmanager
def llama_server(folder, key, *flags, **model_of):
    """Yields the URL of a `llama-server` that wants `key`."""
    model, log = folder / "tiny.gguf", folder / "server.log"
    write_model(model, **model_of)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--api-key", key, "--threads", "1", "--parallel", "1", "--ctx-size", str(CONTEXT)]
    with log.open("wb") as output:
        process = subprocess.Popen([*command, *flags], stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + 120
        while not _healthy(port):
            starting = process.poll() is None and time.monotonic() < deadline
            assert starting, log.read_text(encoding="utf-8", errors="replace")[-2000:]
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def _healthy(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
