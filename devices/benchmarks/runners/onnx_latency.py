"""Times an ONNX model under ONNX Runtime, and writes a haul result."""

from __future__ import annotations

import hashlib
import json
import os
import re
import resource
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy
import onnxruntime  # type: ignore[import-untyped]

if TYPE_CHECKING:
    from devices.benchmarks.runners.onnx_inputs import Inputs, describe
else:
    from onnx_inputs import Inputs, describe

_SUFFIX = "ExecutionProvider"
_MAX_SHOWN = 8


def parameter(name: str) -> str:
    return os.environ[f"HAUL_PARAM_{name.upper()}"]


def choose_provider() -> str:
    available = {name.replace(_SUFFIX, "").lower(): str(name) for name in onnxruntime.get_available_providers()}
    wanted = parameter("provider").strip().lower().replace(_SUFFIX.lower(), "")
    if wanted == "auto":
        return available.get("cuda", available["cpu"])
    if wanted not in available:
        sys.exit(f"this ONNX Runtime has no provider {wanted!r}; it has {', '.join(available)}")
    return available[wanted]


def load() -> Any:
    options, provider = onnxruntime.SessionOptions(), choose_provider()
    options.intra_op_num_threads = int(parameter("threads"))
    try:
        session = onnxruntime.InferenceSession(os.environ["HAUL_MODEL"], options, providers=[provider])
    except Exception as error:  # the engine's errors share no base class
        sys.exit(f"ONNX Runtime cannot load the model: {error}")
    if provider not in session.get_providers() and parameter("provider") != "auto":
        sys.exit(f"{provider} did not start, and the figures would be those of the CPU")
    session.disable_fallback()
    return session


def time_runs(session: Any, feed: dict[str, Any], count: int) -> list[float]:
    """Milliseconds. A slow device stops early, after at least one run."""
    latencies: list[float] = []
    deadline = time.perf_counter() + float(parameter("max_seconds"))
    while len(latencies) < count and not (latencies and time.perf_counter() > deadline):
        started = time.perf_counter()
        session.run(None, feed)
        latencies.append((time.perf_counter() - started) * 1000)
    return latencies


def peak_memory() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the size of the parent process.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def engine_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(onnxruntime.__file__).parent.glob("capi/onnxruntime_pybind11_state*.so")):
        with path.open("rb") as file:
            for block in iter(lambda: file.read(1 << 20), b""):
                digest.update(block)
    return digest.hexdigest()


def main() -> None:
    inputs = Inputs(
        int(parameter("batch_size")), int(parameter("sequence_length")), parameter("shapes"), parameter("values")
    )
    started = time.perf_counter()
    session = load()
    load_ms = (time.perf_counter() - started) * 1000
    feed = inputs.make(session.get_inputs())
    shapes = {name: f"{array.dtype}{list(array.shape)}" for name, array in list(feed.items())[:_MAX_SHOWN]}
    print(f"{session.get_providers()[0]}, inputs {shapes}", flush=True)
    try:
        warmup = time_runs(session, feed, int(parameter("warmup")))
        latencies = time_runs(session, feed, int(parameter("runs")))
    except Exception as error:
        sys.exit(
            f"{error}\nThe model did not run on made-up inputs. It declares {describe(session.get_inputs())}."
            " Set sizes with the parameter `shapes`, such as height=320, and contents with `values`."
        )
    summary = {
        "latency_p50_ms": numpy.percentile(latencies, 50),
        "latency_p95_ms": numpy.percentile(latencies, 95),
        "throughput_per_second": inputs.items_per_run * 1000 / numpy.mean(latencies),
        "peak_memory_bytes": peak_memory(),
        "latency_mean_ms": numpy.mean(latencies),
        "load_ms": load_ms,
        "first_run_ms": (warmup or latencies)[0],
    }
    result = {
        "summary": {name: round(value, 4) for name, value in summary.items()},
        "samples": [{"latency_ms": round(latency, 4)} for latency in latencies],
        "engine": {"name": "onnxruntime", "version": onnxruntime.__version__, "sha256": engine_digest()},
        "details": {
            "provider": session.get_providers()[0],
            "inputs": shapes,
            "batch_size": inputs.items_per_run,
            "warmup_runs": len(warmup),
        },
    }
    Path(os.environ["HAUL_RESULT"]).write_text(json.dumps(result))
    print(f"{len(latencies)} runs, p50 {summary['latency_p50_ms']:.3f} ms, p95 {summary['latency_p95_ms']:.3f} ms")


if __name__ == "__main__":
    main()
