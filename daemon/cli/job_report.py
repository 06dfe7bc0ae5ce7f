"""A job in words: its row in a list, its details, and how far it had come when it was cancelled."""

from collections.abc import Iterator

from daemon.cli.output import print_error, print_fields, print_table, say
from daemon.client.http import Json
from transfer.base.units import format_size

_MAX_SAID = 60


def kind_of(job: Json) -> str:
    return f"{job['kind']} (dry run)" if job.get("dry_run") else str(job["kind"])


def _share(meter: Json) -> str:
    return f"{meter['done'] * 100 // meter['total']}% of {format_size(meter['total'])}" if meter.get("total") else ""


def progress_of(job: Json) -> str:
    """A dry run moves no bytes."""
    return "" if job.get("dry_run") else _share(job["progress"])


def device_meters(job: Json) -> dict[str, Json]:
    """The progress of each of a fleet's devices, whose `note` is its state once it has ended."""
    meters = job["progress"].get("devices", {})
    return {
        device: {**meter, "note": meter.get("note", "") if meter.get("state") is None else meter["state"]}
        for device, meter in meters.items()
    }


def _gist(job: Json, outcome: Json) -> str:
    if outcome["error"]:
        return str(outcome["error"]["message"])
    if "exit_code" in outcome:
        last_line = (outcome["stdout"].strip() or outcome["stderr"].strip()).rpartition("\n")[2]
        return f"exit status {outcome['exit_code']}" + (f": {last_line[:_MAX_SAID]}" if last_line else "")
    if job.get("dry_run"):
        return f"{outcome['path']}: would send {format_size(outcome['bytes_new'])}"
    return f"{outcome['path']}: verified; sent {format_size(outcome['bytes_sent'])}"


def _flattened(prefix: str, record: Json) -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(f"{prefix}{name}.", value)
        else:
            yield prefix + name, value


def print_job(job: Json) -> None:
    result = dict(job["result"] or {})
    outcomes = result.pop("devices") if job["devices"] and "devices" in result else []
    error = job["error"] and f"{job['error']['message']}. {job['error']['hint']}"
    progress = ", ".join(filter(None, (progress_of(job), "" if job["ended_at"] else job["progress"]["note"])))
    fields = {name: value for name, value in job.items() if name not in ("result", "dry_run")}
    fields |= {"kind": kind_of(job), "progress": progress, "error": error}
    print_fields(fields | dict(_flattened("result.", result)))
    if outcomes:
        print()
        print_table(("DEVICE", "STATE", "RESULT"), ((one["device"], one["state"], _gist(job, one)) for one in outcomes))
    elif meters := device_meters(job):
        print()
        print_table(("DEVICE", "PROGRESS", "NOTE"), ((name, _share(one), one["note"]) for name, one in meters.items()))


def _effect(outcome: Json) -> str:
    if not outcome["error"]:
        return "delivered to"
    if outcome.get("lost_contact"):
        return "not known, since contact was lost, on"
    return "unchanged on" if outcome["state"] == "cancelled" else "failed on"


def say_what_changed(job: Json) -> None:
    """A fleet's push that is cancelled stays on the devices that had it already."""
    if job["kind"] != "push" or job["state"] != "cancelled" or job.get("dry_run"):
        return
    outcomes = (job["result"] or {}).get("devices", [])
    by_effect: dict[str, list[str]] = {}
    for outcome in outcomes:
        by_effect.setdefault(_effect(outcome), []).append(outcome["device"])
    for effect, names in sorted(by_effect.items()):
        say(f"{effect} {len(names)} of {len(outcomes)}: {', '.join(names)}")


def say_what_a_cancel_left(job: Json) -> None:
    if not job["ended_at"]:
        say(f"It is still stopping; `haul jobs wait {job['id']}` says how it ends.")
    say_what_changed(job)
    for outcome in (job["result"] or {}).get("devices", [job]) if job["devices"] else []:
        if outcome["error"] and outcome["error"]["code"] == "cancel_pending":
            print_error(outcome["error"], "warning")
