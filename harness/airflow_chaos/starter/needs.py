"""What a project's tasks need around them, and the clues to it that any text can hold."""

import re
from dataclasses import dataclass, field

POSTGRES = "postgres"

_OTHER_SYSTEMS = re.compile(
    r"snowflake|mysql|mssql|oracle|sqlite|trino|presto|bigquery|gcp|google|azure|wasb|slack|smtp|sftp|ftp|ssh|redis|"
    r"mongo|kafka|databricks|spark|http|aws|s3|(?<![a-z])(?:api|fs)(?![a-z])"
)
_SYNONYMS = {"s3": "aws", "api": "http"}
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?:[^/\s'\"]*@)?([\w.-]+)(?::(\d+))?(?:/([\w-]+))?(?![\w{$%:.@-])")
_PSQL = re.compile(r"\b(?:psql|pg_dump|pg_restore)\s.*")
_DATABASE_WORD = r"(?:^PG|POSTGRES|(?<![A-Z])(?:PG|DB|DATABASE|WAREHOUSE|DWH|DW|DBT)(?![A-Z]))"
_PLACEHOLDERS = {
    r"(DSN|UR[LI]|CONN|CONN_?STR|CONNECTION(_STRING)?)$": "URL",
    r"HOST(NAME)?$": "HOST",
    r"PORT$": "PORT",
    r"USER(NAME)?$": "USER",
    r"(PASS|PASSWORD|PWD)$": "PASSWORD",
    r"(DB|DB_?NAME|DATABASE|DATABASE_NAME)$": "DATABASE",
}
# The arguments of psycopg's `connect`, and the keys of a dbt profile.
PARTS = {
    "host": "HOST",
    "port": "PORT",
    "user": "USER",
    "password": "PASSWORD",
    "pass": "PASSWORD",
    "dbname": "DATABASE",
    "database": "DATABASE",
}


@dataclass
class Needs:
    connections: dict[str, str | None] = field(default_factory=dict)  # conn id: its type, if that shows
    database_of: dict[str, str] = field(default_factory=dict)  # by conn id
    databases: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    dsn_parts: dict[str, str] = field(default_factory=dict)  # environment variable: the part of a DSN that it holds
    env: set[str] = field(default_factory=set)  # read with no default
    variables: set[str] = field(default_factory=set)  # the same
    values: dict[str, object] = field(default_factory=dict)  # of Variables
    pools: dict[str, int] = field(default_factory=dict)
    web_hosts: list[str] = field(default_factory=list)
    buckets: list[str] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)
    sql_files: set[str] = field(default_factory=set)  # the names of those that tasks run
    writes_files: bool = False

    def connection(self, conn_id: str, kind: str | None) -> None:
        self.connections[conn_id] = self.connections.get(conn_id) or kind

    def kind_of(self, conn_id: str) -> str:
        """One that might be Postgres is taken for it: at worst, the task fails against the test warehouse."""
        return self.connections[conn_id] or system_in(conn_id) or POSTGRES

    def address(self, host: str | None, port: object, database: str | None) -> None:
        if host and re.fullmatch(r"[\w.-]+", host):
            self.aliases.append(f"{host}:{port if str(port).isdigit() else 5432}")
        if database and re.fullmatch(r"[\w-]+", database):
            self.databases.append(database)

    def environment(self, name: str, required: bool, part: str | None = None) -> None:
        if name.startswith(("AIRFLOW", "CHAOS_", "AWS_")) or name in ("HOME", "PATH", "PWD", "TMPDIR"):
            return
        if part is None and (re.search(_DATABASE_WORD, name) or name.endswith("DSN")) and not system_in(name):
            part = next((it for pattern, it in _PLACEHOLDERS.items() if re.search(pattern, name)), None)
        if part:
            self.dsn_parts[name] = part
        elif required:
            self.env.add(name)

    def read_text(self, text: str) -> None:
        """A command, a template or a connection string."""
        for host, port, database in _URL.findall(text):
            self.address(host, port, database)
        self.sql_files.update(re.findall(r"[\w.-]+\.sql\b", text))
        pairs = dict(re.findall(r"\b(host|port|dbname)=([\w.-]+)", text))
        if "dbname" in pairs:
            self.address(pairs.get("host"), pairs.get("port"), pairs["dbname"])
        for command in _PSQL.findall(text):
            options = dict(re.findall(r"\s-(?:-(?=host|port|dbname))?([hpd])(?:ost|ort|bname)?[ =]([\w.-]+)", command))
            self.address(options.get("h"), options.get("p"), options.get("d"))
        for name in re.findall(r"\$\{?([A-Z][A-Z0-9_]*)", text):
            if not re.search(rf"\b{name}=", text):
                self.environment(name, required=False)
        self.variables.update(re.findall(r"\bvar\.(?:value|json)\.(?!get\()(\w+)", text))
        self.variables.update(re.findall(r"""\bvar\.(?:value|json)\.get\(\s*['"]([^'"]+)['"]\s*\)""", text))
        for conn_id in re.findall(r"\{\{\s*conn\.(?!get\()(\w+)", text):
            self.connection(conn_id, None)


def system_in(name: str) -> str | None:
    """The type of connection that a class, an argument or a conn id is named after."""
    if "postgres" in name.lower():
        return None
    found = _OTHER_SYSTEMS.search(name.lower())
    return _SYNONYMS.get(found[0], found[0]) if found else None
