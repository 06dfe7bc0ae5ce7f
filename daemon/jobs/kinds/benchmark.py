"""The benchmark job, on one device: check, push, execute, pull.

The checkpoint holds `env` and `result` once all is staged, `started` once the command runs, and then its `status`.
A daemon that starts again goes on from there, and collects the command rather than repeat it.
"""

import signal
from collections.abc import Callable
from contextlib import closing, suppress
from copy import deepcopy
from typing import TypeVar

from daemon.benchmarks.compatibility import Inspection
from daemon.benchmarks.groups import KIND
from daemon.benchmarks.plan import (
    DEVICE_FOLDER,
    BenchmarkFiles,
    BenchmarkPlan,
    StagedItem,
    device_path,
    opened_files,
    staged_scripts,
)
from daemon.benchmarks.results import MAX_RESULT, Report, malformed, read_report
from daemon.benchmarks.scripts import run_script
from daemon.jobs.fleet import on_devices
from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.jobs.output import Recorder
from daemon.service.state import Daemon
from devices.inventory.devices import Device
from devices.protocol.output import STDERR, STDOUT
from devices.sessions.execution import Execution
from devices.sessions.pool import ONLINE
from devices.sessions.probe import read_health
from devices.sessions.retry import persist
from devices.sessions.session import Command, CommandInput, Json, Meter, Session
from transfer.base.cancel import Cancel
from transfer.base.errors import Conflict, HaulError, Invalid, NotFound
from transfer.base.units import KIB, format_size
from transfer.portable.index import ContentIndex
from transfer.portable.survey import Destination

T = TypeVar("T")
_EXCERPT = 2 * KIB
_MAX_LAST_WORDS = 500
# Also clears away the folders of runs that ended while their device was out of reach.
_MAKE_FOLDER = 'mkdir -p "$FOLDER" || exit; find "${FOLDER%/*}"/* -prune -mtime +7 -exec rm -rf {} \\; ; exit 0'
_SIGNAL_HINTS = {
    signal.SIGKILL: "The device may have run out of memory.",
    signal.SIGILL: "The engine was built for a newer processor than the device has.",
}


class _Run:
    def __init__(self, daemon: Daemon, job: Job, device: Device, result: Json) -> None:
        self._daemon = daemon
        self._job = job
        self._device = device
        self._result = result
        self._plan = BenchmarkPlan.model_validate(job.params["plan"])
        self._meter = job.meter(device.name)
        self._folder = f"{DEVICE_FOLDER}/runs/{job.id}"

    def carry_out(self) -> None:
        try:
            if "env" not in self._job.checkpoint:
                with opened_files(self._daemon, self._plan) as files:
                    self._prepare(files)
            self._result.update(deepcopy(self._job.checkpoint["result"]))
            self._measure()
            self._keep(self._ask("collecting the result", self._collect))
        finally:
            self._meter.note = ""
            if not self._job.pausing:
                self._tidy()

    def _ask(self, note: str, work: Callable[[Session], T]) -> T:
        def noted(session: Session) -> T:
            self._meter.note, self._meter.reached = note, True
            return work(session)

        patience = self._daemon.config.devices.retry_seconds
        return persist(self._daemon.pool, self._device, noted, self._meter, self._job.cancel, patience)

    def _save(self, **steps: object) -> None:
        self._job.checkpoint.update(steps)
        self._daemon.jobs.save_checkpoint(self._job)

    def _prepare(self, files: BenchmarkFiles) -> None:
        daemon, job = self._daemon, self._job
        facts = self._ask("checking", lambda _: daemon.pool.facts(self._device))
        checks = self._ask("checking", lambda session: Inspection(daemon, files, session, facts, job.cancel).run())
        problems = [check for check in checks if not check.ok]
        if problems and not job.params["force"]:
            reasons = "; ".join(check.reason for check in problems)
            raise Conflict("incompatible", f"the device is not compatible: {reasons}", problems[0].remedy or "")
        items = [*files.items_for(facts), staged_scripts(self._plan.definition, daemon.jobs.incoming(job) / "files")]
        new_bytes = sum(self._stage(item, facts) for item in items)
        self._ask("starting", self._make_folder)
        engine = files.engine_for(facts)
        self._save(
            env={
                **files.settings(facts),
                **{item.variable: item.value(facts) for item in items},
                "HAUL_RESULT": device_path(facts, f"{self._folder}/result.json"),
            },
            result={
                "hardware": {name: facts[name] for name in ("model", "arch", "cores", "memory_bytes")},
                "engine": {"artifact_id": engine.artifact.id, "sha256": engine.artifact.sha256} if engine else {},
                "before": self._ask("starting", self._conditions),
                "bytes_sent": self._meter.wire_bytes,
                "bytes_new": new_bytes,
                "warnings": [f"forced past the {check.name} check: {check.reason}" for check in problems],
            },
        )

    def _stage(self, item: StagedItem, facts: Json) -> int:
        """Returns the bytes of content that the device lacked."""
        self._meter.done, self._meter.total = 0, item.size
        summary = self._ask(
            f"pushing {item.tree.name}",
            lambda session: item.push(self._daemon, session, facts, self._meter, self._job.cancel),
        )
        return int(summary["bytes_new"])

    def _make_folder(self, session: Session) -> None:
        made, said = run_script(session, _MAKE_FOLDER, {"FOLDER": self._folder}, self._job.cancel)
        if not made:
            raise Conflict("io_error", f"cannot make a folder for the run: {said}", "Check the device's disk.")

    def _conditions(self, session: Session) -> Json:
        health = read_health(session, self._job.cancel)
        readings = [sensor["celsius"] for sensor in health["temperatures"] + health["gpus"]]
        return {
            "celsius": max((reading for reading in readings if reading is not None), default=None),
            "throttled": health["throttled"],
            "load": health["load"] and health["load"][0],
            "memory_available_bytes": health["memory"]["available_bytes"],
        }

    def _measure(self) -> None:
        result = self._result
        if "started" in self._job.checkpoint:
            result["warnings"].append("the daemon restarted during the run, so `after` may have been read late")
        with closing(Recorder(self._job, 0, _EXCERPT)) as recorder:
            try:
                self._execute(recorder)
            finally:
                result.update(stdout=recorder.excerpts[STDOUT].text(), stderr=recorder.excerpts[STDERR].text())
        result["after"] = self._ask("collecting the result", self._conditions)
        for when in ("before", "after"):
            if result[when]["throttled"]:
                result["warnings"].append(f"the device was throttled {when} the run")
        self._require_success(self._job.checkpoint["status"])

    def _execute(self, recorder: Recorder) -> None:
        job, definition = self._job, self._plan.definition

        def on_start(_: CommandInput) -> None:
            self._meter.note = "measuring"
            self._save(started=True)

        assert definition.command
        command = Command(
            job.id,
            definition.command,
            self._folder,
            job.checkpoint["env"],
            timeout=definition.timeout,
            durable=True,
            started="started" in job.checkpoint,
            cursor=recorder.cursor,
        )
        self._meter.total = None
        execution = Execution(self._daemon.pool, self._device, command, self._meter, job.cancel)
        try:
            if "status" not in job.checkpoint:
                self._save(status=execution.run(on_start, recorder.record))
        finally:
            if not job.pausing:
                execution.discard()

    def _require_success(self, status: Json) -> None:
        logs = f"Its whole output is in `haul jobs logs {self._job.id}` (get_jobs_id_output)."
        if status["timed_out"]:
            message = f"the benchmark was ended after its timeout of {self._plan.definition.timeout:g} s"
            raise Conflict("timeout", message, f"Raise `timeout`, or ask for fewer runs. {logs}")
        if not status["exit_code"]:
            return
        how, hint = f"exited with status {status['exit_code']}", logs
        with suppress(ValueError):  # a signal is reported as 128 and its number
            number = signal.Signals(status["exit_code"] - 128)
            how, hint = f"was killed by {number.name}", f"{_SIGNAL_HINTS.get(number, '')} {logs}".strip()
        said = " ".join((self._result["stderr"].strip() or self._result["stdout"]).split())[-_MAX_LAST_WORDS:]
        raise Conflict("engine_failed", f"the benchmark {how}" + (f": {said}" if said else ""), hint)

    def _collect(self, session: Session) -> Report:
        path, cancel = self._job.checkpoint["env"]["HAUL_RESULT"], self._job.cancel
        try:
            size = session.read_window(path, 0, 1, cancel)[2]
        except (NotFound, Invalid) as error:
            raise malformed("the command wrote no result file") from error
        if size > MAX_RESULT:
            raise malformed(f"it is {format_size(size)}, and may be {format_size(MAX_RESULT)}")
        local = self._daemon.jobs.incoming(self._job) / "result.json"
        session.pull(path, Destination(str(local), metadata=False), None, ContentIndex(), Meter(), cancel)
        with local.open("rb") as file:
            return read_report(file.read(MAX_RESULT))

    def _keep(self, report: Report) -> None:
        self._daemon.measurements.save(self._job.id, report)
        self._result.update(
            summary=report.summary,
            details=report.details,
            engine={**report.engine.model_dump(), **self._result["engine"]},
            sample_count=len(report.samples),
            io_count=len(report.io),
        )
        self._result["warnings"] += report.warnings
        if failed := sum(sample.status != "ok" for sample in report.samples):
            self._result["warnings"].append(f"{failed} of {len(report.samples)} samples are not ok")

    def _tidy(self) -> None:
        pool = self._daemon.pool
        with suppress(HaulError):
            if pool.status(self._device) == ONLINE:
                run_script(pool.session(self._device, Cancel()), 'rm -rf "$FOLDER"', {"FOLDER": self._folder}, Cancel())


@job_kind(KIND)
def benchmark(daemon: Daemon, job: Job) -> Json:
    return on_devices(daemon, job, lambda device, result: _Run(daemon, job, device, result).carry_out())
