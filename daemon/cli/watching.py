"""The CLI as a viewer of jobs: start one, follow it, cancel it on Ctrl-C, and say how it ended."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from daemon.cli.base import settings
from daemon.cli.job_report import device_meters, kind_of, say_what_a_cancel_left, say_what_changed
from daemon.cli.output import counted, print_error, print_json, print_line, say, show
from daemon.cli.progress import Bars
from daemon.client.http import Client, Json, route
from transfer.base.errors import HaulError
from transfer.base.units import format_size

_ACTIVE = ("queued", "running")


def wait_for(client: Client, job: Json) -> Json:
    with Bars() as bars:
        while job["state"] in _ACTIVE:
            job = client.get(route("/api/jobs/{}", job["id"]), wait=0.2 if bars.visible else 25)
            if job["state"] in _ACTIVE:
                for label, meter in (device_meters(job) or {job["kind"]: job["progress"]}).items():
                    bars.show(label, meter["done"], meter["total"], meter["note"])
    return job


@contextmanager
def owned_job(client: Client, start: Callable[[], Json]) -> Iterator[Json]:
    """Start a job that Ctrl-C cancels, even if it comes before the job's id is known."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    job = None
    try:
        try:
            job = start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        yield job
    except KeyboardInterrupt:
        if job:
            with suppress(HaulError):
                job = client.post(route("/api/jobs/{}/cancel", job["id"]))
                say(f"{job['kind']} {job['id']} {job['state']}")
                say_what_a_cancel_left(job)
                show(job, lambda: None)
        raise


def run_job(client: Client, path: str, body: Json, detach: bool = False) -> Json:
    if detach:
        return client.post(path, **body, wait=0)
    client.ensure_running()
    with owned_job(client, lambda: client.post(path, **body, wait=0)) as job:
        return wait_for(client, job)


def describe_transfer(result: Json, place: str) -> str:
    size, new, reused = result["size"], result.get("bytes_new", 0), result.get("bytes_reused", 0)
    what = (
        f"{counted(result['files'], 'file')}, {format_size(size)}"
        if result.get("kind") == "folder"
        else format_size(size)
    )
    deleted = result.get("deleted")
    if result.get("dry_run"):
        needed, free = result["space_needed"], result["space_free"]
        space = f"needs {format_size(needed)}" + ("" if free is None else f" of {format_size(free)} free")
        short = " (not enough)" if free is not None and needed > free else ""
        deleting = f"; would delete {deleted}" if deleted else ""
        return (
            f"{place}: {what}; would send {format_size(new)} and reuse {format_size(reused)}; {space}{short}{deleting}"
        )
    sent = result["bytes_sent"]
    savings = [
        f"{format_size(count)} {how}"
        for count, how in ((reused, "reused"), (new - sent, "saved by compression"))
        if count > 0
    ]
    return (
        f"{place}: {what}, verified; sent {format_size(sent)} in {result['seconds']:.1f} s"
        + (f" ({', '.join(savings)})" if savings else "")
        + (f"; deleted {deleted}" if deleted else "")
    )


def _print_result(job: Json, device: str, result: Json) -> None:
    for warning in result.get("warnings", ()):
        say(f"warning: {warning}")
    if "exit_code" in result:
        print_line(f"{device}: exit status {result['exit_code']}")
    elif "seconds" in result and "path" in result:
        print_line(describe_transfer(result, f"{device}:{result['path']}" if job["kind"] == "push" else result["path"]))
        for path in result["deleted_paths"] if result["dry_run"] else ():
            print_line(f"  would delete {path}")
    elif "artifact" in result:
        print_line(describe_artifact(result["artifact"]))
    else:
        print_line(f"{device or kind_of(job)}: {job['state']}")


def describe_artifact(artifact: Json) -> str:
    return f"{artifact['name']}  {format_size(artifact['size'])}  id {artifact['id']}  sha256 {artifact['sha256']}"


def report(job: Json) -> int:
    """Print how a job stands, and return the exit status for that."""
    result = job["result"] or {}
    if settings.json:
        print_json(job)
    elif job["state"] in _ACTIVE:
        print_line(job["id"])
        say(f"It goes on in the daemon; follow it with `haul jobs wait {job['id']}`.")
    elif "devices" in result:
        for outcome in result["devices"]:
            if outcome["error"]:
                print_error(outcome["error"], outcome["device"])
            else:
                _print_result(job, outcome["device"], outcome)
        say_what_changed(job)
    elif not job["error"]:
        _print_result(job, next(iter(job["devices"]), ""), result)
    if job["error"]:
        print_error({**job["error"], "hint": ""} if "devices" in result else job["error"])
    return 1 if job["error"] else 0
