"""`config.toml`. Every key is optional."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from daemon.validation import describe_problems
from transfer.portable.errors import Invalid, attempting


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class DeviceSettings(Section):
    connect_seconds: float = Field(default=20, gt=0, le=3600)
    stall_seconds: float = Field(default=30, ge=1, le=3600)
    retry_seconds: float = Field(default=300, ge=0)


class Config(Section):
    devices: DeviceSettings = DeviceSettings()


def load_config(path: str) -> Config:
    if not Path(path).exists():
        return Config()
    try:
        with attempting(f"read {path}"):
            return Config.model_validate(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise Invalid(
            "bad_config", f"{path}: {describe_problems(error, Config)}", "Correct or remove that key."
        ) from error
    except ValueError as error:
        raise Invalid("bad_config", f"{path} is not valid TOML in UTF-8: {error}", "Correct the file.") from error
