"""`attach` in chaos.yaml: how to reach an Airflow that is already running. It names secrets, and holds none."""

import re
import shlex
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from airflow_chaos.scenario import vocabulary
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.paths import File
from airflow_chaos.scenario.values import Name, PositiveDuration, Several, Written, one_of, written_as

COMMANDED_TARGETS = tuple(target for target in vocabulary.PROCESS_TARGETS if target != "task")


# Neither of these quotes what was written, since a likely mistake is to write the secret itself.
def _url(text: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[^\s?#@]*)?", text):
        raise Mistake("expected a URL such as https://airflow.example.com, with no user name or password in it")
    return text.rstrip("/")


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", text):
        raise Mistake("expected the name of an environment variable, in capitals and with no $, and not its value")
    return text


def _words(written: Any) -> Any:
    try:
        words = shlex.split(written) if isinstance(written, str) else written
    except ValueError as error:
        raise Mistake(f"this command cannot be split into words: {error}") from None
    if not words:
        raise Mistake("expected a command")
    if isinstance(written, str) and (signs := {"&&", "||", "|", ";", ">", "<", "&"}.intersection(words)):
        raise Mistake("no shell reads this command, so it cannot hold", min(signs), remedy="Use a script, or `sh -c`.")
    return words


Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Command = Annotated[tuple[str, ...], BeforeValidator(_words), written_as("string", "array")]


class Commands(Written):
    """One command that is over when it returns, or `inject` and `heal`."""

    inject: Command
    heal: Command | None = None

    @classmethod
    def _from_text(cls, written: Any) -> Any:
        return {"inject": written}


class ToxiproxySettings(Written):
    url: Url
    proxies: dict[Annotated[str, one_of(vocabulary.NETWORK_TARGETS, "target")], Name] = Field(
        description="The name of the proxy that carries each target's connections."
    )


class AttachedWarehouse(Written):
    dsn_env: Variable = Field(description="Holds a DSN that leads straight to the warehouse, for reading it.")
    reset: Several[File] = Field((), description="SQL files that bring the warehouse back to its starting state.")
    reset_dsn_env: Variable | None = Field(None, description="Holds the DSN for `reset`, if that needs another role.")
    compare: Several[Name] = Field(("*",), description="The tables to compare with a clean run's, as globs.")


class AttachSettings(Written):
    url: Url = Field(description="Where Airflow's UI is served, without /api.")
    may_disrupt: str | None = Field(None, description="The host of `url`, to state that it may be disrupted.")
    username_env: Variable | None = None
    password_env: Variable | None = None
    token_env: Variable | None = Field(None, description="Holds a bearer token.")
    token_command: Command | None = Field(None, description="Prints a bearer token. It is run again when that expires.")
    ca_file: File | None = Field(None, description="The certificate of a private CA, in PEM.")
    toxiproxy: ToxiproxySettings | None = None
    warehouse: AttachedWarehouse | None = None
    commands: dict[
        Annotated[str, one_of(COMMANDED_TARGETS, "target")],
        dict[
            Annotated[str, one_of(vocabulary.PROCESS_KINDS, "kind of fault")],
            Annotated[Commands, written_as("string", "array", "object")],
        ],
    ] = Field({}, description="By target, then by kind: what carries out a fault on a process.")
    fail_fast: dict[Name, bool] = Field({}, description="By DAG, whether it has fail_fast, which the API hides.")
    poll_every: PositiveDuration = Field(0.5, description="How often the REST API is asked about a run.")

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def proxies(self) -> dict[str, str]:
        return self.toxiproxy.proxies if self.toxiproxy else {}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.username_env) != bool(self.password_env):
            raise Mistake("`username_env` and `password_env` go together", remedy="Add the other.")
        if sum(map(bool, (self.username_env, self.token_env, self.token_command))) != 1:
            remedy = "Give `username_env` and `password_env`, or `token_env`, or `token_command`."
            raise Mistake("expected one way to log in", remedy=remedy)
        for target, kinds in self.commands.items():
            if "pause" in kinds and kinds["pause"].heal is None:
                location = ("commands", target, "pause")
                raise Mistake("a pause never ends by itself", remedy="Give `inject` and `heal`.", location=location)
        return self
