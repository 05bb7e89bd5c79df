"""The settings of `glyphgate serve`. Each field is a flag, and the variable GLYPHGATE_<FIELD>."""

import os
import platform
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ByteSize, Field, TypeAdapter, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from glyphgate.settings import Settings

Role = Literal["live", "canary", "shadow"]


class Candidate(NamedTuple):
    """A canary or a shadow: another version of a served model, to try beside it."""

    name: str
    role: Role
    folder: Path
    share: float


class ServerSettings(Settings, BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GLYPHGATE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    model: Annotated[list[Path], NoDecode] = Field(
        default=[], description="A bundle; repeat it for more. By default, the example."
    )
    host: str = Field(default="127.0.0.1", min_length=1, description="The address of all ports.")
    port: int = Field(default=50051, ge=0, le=65535, description="gRPC; 0 takes a free port.")
    http_port: int | None = Field(
        default=None, ge=0, le=65535, description="JSON over HTTP; by default there is none."
    )
    metrics_port: int = Field(
        default=9090, ge=0, le=65535, description="/metrics, /livez and /readyz, in plain HTTP."
    )
    workers: int = Field(
        default=1,
        ge=1,
        le=64,
        description="Processes that take calls, in front of one engine; up to 6 on CUDA.",
    )

    canary: Annotated[list[str], NoDecode] = Field(
        default=[], description="NAME=DIR:SHARE, a bundle that answers a share of a model's texts."
    )
    shadow: Annotated[list[str], NoDecode] = Field(
        default=[],
        description="NAME=DIR, a bundle that is compared with a model, and answers nothing.",
    )
    shadow_share: float = Field(
        default=0.1,
        gt=0,
        le=1,
        description="The share of calls that a shadow reads, if it has time.",
    )
    journal: Path | None = Field(
        default=None, description="A folder for doubtful and audited answers, with their texts."
    )
    journal_size: ByteSize = Field(
        default=ByteSize(2**30),
        ge=2**20,
        description="The most that it holds; the oldest goes first.",
    )
    ledger: str | None = Field(
        default=None,
        repr=False,
        description="The URL of the database of audits. By default a SQLite file in your state "
        "folder.",
    )
    keep_days: float = Field(
        default=30, gt=0, description="Days for which audits and the journal's texts are kept."
    )
    tighten: bool = Field(
        default=True, description="Raise the gate's threshold once audits break its promise."
    )

    tls_cert: Path | None = Field(default=None, description="The server's PEM certificate chain.")
    tls_key: Path | None = Field(default=None, description="Its PEM key, with no password.")
    tls_client_ca: Path | None = Field(
        default=None, description="Callers must show a certificate from this authority."
    )
    api_keys_file: Path | None = Field(
        default=None, description="Callers must send one of these keys, one to a line."
    )

    drain_delay: float = Field(
        default=3, ge=0, description="Seconds after SIGTERM in which new calls are still taken."
    )
    drain_timeout: float = Field(
        default=30, ge=0, description="Seconds after that for open calls to finish."
    )
    reload_interval: float = Field(
        default=2, ge=0, description="Seconds between looks for changed files; 0 never looks."
    )
    max_connection_age: float = Field(
        default=300,
        ge=0,
        le=2_000_000,
        description="Seconds after which a client reconnects, and so finds new replicas; 0 never.",
    )
    http_read_timeout: float = Field(
        default=10,
        gt=0,
        description="Seconds in which an HTTP request's headers, or its body, must arrive.",
    )
    inflight_bytes: ByteSize = Field(
        default=ByteSize(16 * 2**20),
        gt=0,
        description="The bytes of large requests that each worker holds at once.",
    )
    hang_timeout: float = Field(
        default=60, ge=1, description="Seconds of a hung or failing device before /livez fails."
    )
    log_format: Literal["auto", "json", "text"] = Field(
        default="auto", description="auto is text in a terminal, and JSON elsewhere."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least that is logged."
    )

    @model_validator(mode="before")
    @classmethod
    def _read_negative_flag(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Flags such as `--no-expert` have variables like any other."""
        for name in (name for name, field in cls.model_fields.items() if field.annotation is bool):
            if negated := os.environ.get(f"GLYPHGATE_NO_{name.upper()}"):
                given = {name: not TypeAdapter(bool).validate_python(negated), **given}
        return given

    @field_validator("model", "canary", "shadow", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [part.strip() for part in value.split(",") if part.strip()]
        return value

    @field_validator("port", "http_port", "metrics_port", mode="before")
    @classmethod
    def _ignore_service_link(cls, value: Any, info: ValidationInfo) -> Any:
        """A Service named glyphgate makes Kubernetes set GLYPHGATE_PORT=tcp://… in every Pod."""
        if isinstance(value, str) and value.startswith("tcp://"):
            return cls.model_fields[str(info.field_name)].default
        return value

    @field_validator("canary", "shadow")
    @classmethod
    def _check_candidates(cls, flags: list[str], info: ValidationInfo) -> list[str]:
        role: Role = "canary" if info.field_name == "canary" else "shadow"
        names = [_candidate(flag, role).name for flag in flags]
        if len(set(names)) < len(names):
            raise ValueError("a model can have only one")
        return flags

    @property
    def longest_silence(self) -> float:
        """Seconds that the engine's event loop may stand still before the server is unready."""
        return min(self.hang_timeout, 10.0)

    @property
    def kept_seconds(self) -> float:
        return self.keep_days * 24 * 3600

    @property
    def candidates(self) -> list[Candidate]:
        canaries = [_candidate(flag, "canary") for flag in self.canary]
        return canaries + [_candidate(flag, "shadow", self.shadow_share) for flag in self.shadow]

    @field_validator("workers")
    @classmethod
    def _workers_can_share_a_port(cls, workers: int) -> int:
        if workers > 1 and platform.system() != "Linux":
            raise ValueError("only Linux spreads one port's connections over processes; use 1")
        return workers

    @model_validator(mode="after")
    def _check_tls(self) -> "ServerSettings":
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        return self


def _candidate(flag: str, role: Role, share: float = 1.0) -> Candidate:
    (name, _, folder), form = flag.partition("="), "NAME=DIR"
    if role == "canary":
        folder, _, number = folder.rpartition(":")
        form += ":SHARE, with a share from 0 to 1"
        share = float(number) if re.fullmatch(r"\d*\.?\d+", number) else -1
    if not (name and folder and 0 <= share <= 1):
        raise ValueError(f"write {form}, where NAME is the served model's")
    return Candidate(name, role, Path(folder), share)
