"""The first contact with a device that is being added, or whose address has changed."""

from dataclasses import replace

from devices.inventory.devices import Device
from devices.links import agent, local
from devices.links.host_keys import offered_key, trust
from devices.sessions.pool import Pool
from transfer.base.cancel import Cancel
from transfer.base.errors import Denied, HaulError, Invalid
from transfer.store.records import new_id, timestamp


def admit(pool: Pool, device: Device, confirmed_key: str | None, check: bool, is_known: bool) -> Device:
    """Returns the device with its facts, and leaves a new device's connection warm."""
    if device.target.startswith(agent.TARGET):
        hint = f"Run `haul devices enroll {device.name}` (post_enrollment_tokens)."
        raise Invalid("invalid_target", "a device with an agent is enrolled, and has no link settings", hint)
    if not device.target.startswith(local.PREFIX):
        pool.connector.ssh(device).settings()  # refuses a malformed target or config
    if not (check or confirmed_key):
        return device
    # Under an id of its own, the trial neither disturbs nor serves the work on a device that is being changed.
    trial = replace(device, id=new_id()) if is_known else device
    try:
        try:
            pool.session(trial, Cancel())
        except Denied as error:
            if error.code != "unknown_host_key":
                raise
            _confirm_key(pool, trial, confirmed_key, error, is_known)
            pool.session(trial, Cancel())
        facts = pool.facts(trial)
    except HaulError as error:
        pool.drop(trial.id)
        if check or error.code == "host_key_mismatch":
            raise
        return device  # unchecked, it may be off; its key is then confirmed later
    if is_known:
        pool.drop(trial.id)
    return replace(device, facts=facts, last_seen=timestamp())


def _confirm_key(pool: Pool, device: Device, confirmed: str | None, refusal: Denied, is_known: bool) -> None:
    ssh = pool.connector.ssh(device)
    key = offered_key(ssh, pool.connector.connect_seconds)
    if not key:  # the unknown key is a jump host's
        message = f"the host key of {device.target}, or of a jump host before it, is not known"
        raise Denied(refusal.code, message, f"Confirm it once with `ssh {device.target}`.")
    if not confirmed:
        again = f"run `haul devices trust {device.name}`" if is_known else "add it again"
        raise Denied(
            "unknown_host_key",
            f"{device.target} is not a known host; its key's fingerprint is {key.fingerprint}",
            f"If that is the device's key, {again} with --host-key {key.fingerprint} (`host_key`).",
            fingerprint=key.fingerprint,
        )
    if confirmed.strip().removeprefix("SHA256:") != key.fingerprint.removeprefix("SHA256:"):
        message = f"{device.target} offers the host key {key.fingerprint}, not the confirmed one"
        raise Denied("host_key_mismatch", message, "Check the fingerprint on the device with `ssh-keygen -lf`.")
    trust(ssh, key)
