"""The figures that haul's benchmarks report, beside those of the same engines run directly."""

import json
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import mean, median

from bench.lab import ROUNDS, Lab
from bench.rows import Row, Unit
from tests.support.engines import language_model
from tests.support.programs import TOOLS, free_port, program, wait_until

MINILM = TOOLS / "all-MiniLM-L6-v2" / "onnx" / "model.onnx"
PROMPT_TOKENS, GENERATED_TOKENS, RUNS = 128, 64, 5
MIN_ROUNDS = 5  # on a shared machine, medians of three differ by up to a sixth
# Shares no code with haul's runner, and feeds real token ids.
DIRECT_ONNX = """
import json, re, sys, timeit, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
ids = numpy.random.default_rng(1).integers(1000, 30000, (1, 128))
feed = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
times = sorted(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=110)[10:])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([times[50], times[94], sum(times) / 100, peak]))
"""

Figures = Callable[[], list[float]]


def prepare() -> None:
    if not MINILM.exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", local_dir=MINILM.parents[1])


def _output(*command: object) -> bytes:
    return subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout


def _summary(lab: Lab, *arguments: object) -> dict[str, float]:
    return lab.haul.json("benchmarks", "run", *arguments)["jobs"][0]["summary"]


def _rows(labels: list[tuple[str, str, Unit]], reported: Figures, direct: Figures) -> Iterator[Row]:
    """The two take turns, so that drift hits both alike."""
    rounds = [(reported(), direct()) for _ in range(max(ROUNDS, MIN_ROUNDS))]
    for number, (work, peer, unit) in enumerate(labels):
        ours, theirs = (median(figures[side][number] for figures in rounds) for side in (0, 1))
        yield Row(work, ours, peer, theirs, unit)


def _onnx(lab: Lab) -> Iterator[Row]:
    def reported() -> list[float]:
        summary = _summary(lab, "onnx-latency", MINILM, "board", "--engine-path", sys.executable)
        p50, p95 = summary["latency_p50_ms"] / 1000, summary["latency_p95_ms"] / 1000
        return [p50, p95, 1 / summary["throughput_per_second"], summary["peak_memory_bytes"]]

    figures: dict[str, Unit] = {"p50": "s", "p95": "s", "1 / throughput": "s", "peak memory": "B"}
    labels = [(f"MiniLM, 128 tokens: {name}", "ONNX Runtime", unit) for name, unit in figures.items()]
    return _rows(labels, reported, lambda: json.loads(_output(sys.executable, "-c", DIRECT_ONNX, MINILM)))


def _first_token_from_server(model: object) -> float:
    """The time that a client really waits, which llama-bench does not report."""
    port = free_port()
    body = {"prompt": [100] * PROMPT_TOKENS, "n_predict": 1, "cache_prompt": False, "logit_bias": [[100, 100]]}

    def ask() -> float | None:
        started = time.perf_counter()
        with (
            suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode()),
        ):
            return time.perf_counter() - started
        return None

    command = [program("llama-server"), "-m", str(model), "--port", str(port), "-np", "1", "-fa", "off"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(ask)
            return mean(wait_until(ask) for _ in range(RUNS))
        finally:
            server.terminate()


def _llm(lab: Lab) -> Iterator[Row]:
    model, bench = language_model(lab.folder / "llama.gguf", width=768, layers=8), program("llama-bench")

    def reported() -> list[float]:
        summary = _summary(lab, "llm-performance", model, "board", "--engine-path", bench)
        rates = summary["prompt_tokens_per_second"], summary["generation_tokens_per_second"]
        return [summary["time_to_first_token_ms"] / 1000, *(1 / rate for rate in rates)]

    def direct() -> list[float]:
        tests = _output(bench, "-m", model, "-p", PROMPT_TOKENS, "-n", GENERATED_TOKENS, "-r", RUNS, "-o", "json")
        return [_first_token_from_server(model), *(1 / test["avg_ts"] for test in json.loads(tests))]

    peers = {"first token": "llama-server", "a prompt token": "llama-bench", "a generated token": "llama-bench"}
    return _rows([(f"76M-parameter Llama: {name}", peer, "s") for name, peer in peers.items()], reported, direct)


def run(lab: Lab) -> Iterator[Row]:
    yield from _onnx(lab)
    yield from _llm(lab)
