"""The exec job: one command on one device or many, with its output recorded."""

import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from daemon.jobs.fleet import on_devices
from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.jobs.output import Recorder
from daemon.jobs.shared_input import SharedInput
from daemon.service.state import Daemon
from devices.inventory.devices import Device
from devices.protocol.output import STDERR, STDOUT
from devices.sessions.execution import Execution
from devices.sessions.session import Command, CommandInput, Json
from transfer.base.errors import Cancelled, Conflict, Interrupted
from transfer.base.units import KIB

TIMED_OUT = 124
_EXCERPT_BUDGET = 4 * KIB  # for each stream, shared among the devices
_MIN_EXCERPT = 120
_WANTS_TERMINAL = re.compile(r"a terminal is required|no tty present|must have a tty|must be run from a terminal")


def _report(job: Job, recorder: Recorder) -> Json:
    stdout, stderr = recorder.excerpts[STDOUT], recorder.excerpts[STDERR]
    report: Json = {
        "stdout": stdout.text(),
        "stderr": stderr.text(),
        "truncated": bool(stdout.left_out or stderr.left_out),
    }
    if not job.params["tty"] and _WANTS_TERMINAL.search(report["stderr"]):
        report["wants_terminal"] = True
        report["hint"] = (
            "The command wants a terminal: run it with `haul devices exec --tty`, or give sudo a NOPASSWD rule."
        )
    elif report["truncated"]:
        report["hint"] = (
            f"This is the start and the end. Read the rest with get_jobs_id_output (`haul jobs logs {job.id}`)."
        )
    return report


def _command(job: Job, number: int, cursor: int, started: bool) -> Command:
    params = job.params
    return Command(
        f"{job.id}-{number}",
        job.private.get("command", ""),
        params["cwd"] or "",
        job.private.get("env", {}),
        job.private.get("stdin") or "",
        params["timeout"],
        (params["tty"]["rows"], params["tty"]["columns"]) if params["tty"] else None,
        params["stream_stdin"],
        durable=not params["attach"],
        started=started,
        cursor=cursor,
    )


@contextmanager
def _input_for(job: Job, device: Device) -> Iterator[Callable[[CommandInput], None]]:
    """Gives the function that connects the started command's input to the job's."""

    def connect(command_input: CommandInput) -> None:
        job.input = command_input
        job.notify()

    shared = job.input
    if not isinstance(shared, SharedInput):
        yield connect
        return
    try:
        with shared.turn_of(device.id) as connect_shared:
            yield connect_shared
    except Cancelled as error:
        raise shared.failure or error from None


def _run(daemon: Daemon, job: Job, device: Device, number: int, recorder: Recorder) -> Json:
    """The checkpoint holds None for a device once the command may have started there, and then its status."""
    if job.checkpoint.get(device.id):
        return dict(job.checkpoint[device.id])
    started = device.id in job.checkpoint
    if job.resumes and (job.params["attach"] or not started):
        what = "ended with it" if started else "had not started"
        raise Interrupted("interrupted", f"the daemon stopped, and the command {what}", "It was not run again.")
    job.checkpoint[device.id] = None
    daemon.jobs.save_checkpoint(job)
    command = _command(job, number, recorder.cursor, started)
    execution = Execution(daemon.pool, device, command, job.meter(job.devices[device.id]), job.cancel)
    try:
        with _input_for(job, device) as on_start:
            job.checkpoint[device.id] = status = execution.run(on_start, recorder.record)
        with suppress(sqlite3.OperationalError):  # on a full disk, the viewer should still learn how it ended
            daemon.jobs.save_checkpoint(job)
    except Exception as error:
        if not job.pausing and not execution.discard() and isinstance(error, Cancelled):
            message = f"cancelled, but {device.name} is out of reach, and the command may still be running"
            raise Cancelled("cancel_pending", message, "It is ended as soon as the device is back.") from error
        raise
    if command.durable:  # the answer need not wait for the tidying
        threading.Thread(target=execution.discard, name="discard", daemon=True).start()
    return status


@job_kind("exec")
def execute(daemon: Daemon, job: Job) -> Json:
    numbers = {device_id: number for number, device_id in enumerate(job.devices)}

    def run_on(device: Device, result: Json) -> None:
        with closing(Recorder(job, numbers[device.id], max(_EXCERPT_BUDGET // len(numbers), _MIN_EXCERPT))) as recorder:
            result["exit_code"] = None
            try:
                result.update(_run(daemon, job, device, numbers[device.id], recorder))
            finally:
                result.update(_report(job, recorder))
        if result["timed_out"]:
            result["exit_code"] = TIMED_OUT
            message = f"the command was ended after its timeout of {job.params['timeout']:g} s"
            raise Conflict("timeout", message, "Raise the timeout, or leave it out.")

    if not (job.params["fleet"] and job.params["stream_stdin"]):
        return on_devices(daemon, job, run_on)
    job.input = shared = SharedInput(job.devices, job.folder, on_failure=job.cancel.set)
    job.notify()
    try:
        return on_devices(daemon, job, run_on)
    finally:
        shared.drop(*job.devices)
