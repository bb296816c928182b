"""The clues in Python files, which are parsed and never run."""

import ast
import contextlib
import re
import warnings
from collections.abc import Iterable
from urllib.parse import urlsplit

from airflow_chaos.starter.needs import PARTS, POSTGRES, Needs, system_in

_GETENV = ("os.getenv", "getenv", "os.environ.get", "environ.get")
_DEFAULT_CONN_IDS = {
    "PostgresHook": "postgres_default",
    "PostgresOperator": "postgres_default",
    "HttpHook": "http_default",
    "HttpOperator": "http_default",
    "S3Hook": "aws_default",
}
_CONNECTS = re.compile(r"(psycopg2?|asyncpg|pg8000|Connection)\.connect$|^connect$|create_engine$")
_WEB_CALL = re.compile(r"(requests|httpx|session)\.(get|post|put|patch|delete|request)$|urlopen$|request\.Request$")
_FILE_WRITERS = ("to_csv", "to_parquet", "write_text", "write_bytes", "write_table")
_COMMAND_WRITES = re.compile(r"\s>>? *(?!/dev/)[\w/$\"{]|\b(cp|mv|tee) ")
_LONGEST_CHAIN = 5  # of names that stand for names


def read_python(sources: Iterable[str], needs: Needs) -> None:
    trees = []
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            trees.append(ast.parse(source))  # `explore` reports a file that does not parse
    names = [dict(pair for node in ast.walk(tree) for pair in _bindings(node)) for tree in trees]
    imported = {name: value for own in names for name, value in own.items() if name.isupper()}
    for tree, own in zip(trees, names, strict=True):
        _Reader(needs, imported | own).visit(tree)


def _bindings(node: ast.AST) -> list[tuple[str, ast.expr]]:
    """Each name that this node gives a value: a variable, a parameter, an argument or a key."""
    match node:
        case ast.Assign(targets=[ast.Name(id=name) | ast.Attribute(attr=name)], value=value):
            return [] if isinstance(value, ast.Name) and value.id == name else [(name, value)]
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            return [(name, value)]
        case ast.arguments():
            pairs = [*zip(node.args[::-1], node.defaults[::-1], strict=False)]
            named = zip(node.kwonlyargs, node.kw_defaults, strict=True)
            return [(argument.arg, value) for argument, value in (*pairs, *named) if value]
    return []


class _Reader(ast.NodeVisitor):
    def __init__(self, needs: Needs, names: dict[str, ast.expr]) -> None:
        self._needs, self._names = needs, names

    def generic_visit(self, node: ast.AST) -> None:
        for name, value in _bindings(node):
            self._named_value(name.lower(), value, "")
        match node:
            case ast.Expr(value=ast.Constant()):
                return  # a docstring's examples are not needs
            case ast.Constant(value=str(text)):
                self._needs.read_text(text)
            case ast.JoinedStr():
                self._needs.read_text(self._text(node) or "")
                for part in node.values:
                    if isinstance(part, ast.FormattedValue):
                        self.visit(part)
                return
            case ast.Import():
                self._needs.imports |= {alias.name for alias in node.names}
            case ast.ImportFrom(module=str(module)):
                self._needs.imports.add(module)
            case ast.Dict():
                self._settings(self._entries(node), "")
            case ast.List(elts=[first, *_]) if self._text(first) == "psql":
                self._needs.read_text(" ".join(self._text(word) or "$" for word in node.elts))
            case ast.Subscript(ctx=ast.Load()) if variable := self._env_name(node):
                self._needs.environment(variable, required=True)
            case ast.Call():
                self._call(node)
        super().generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        self.generic_visit(node)

    def _call(self, call: ast.Call) -> None:
        needs, function = self._needs, ast.unparse(call.func)
        callee = function.removesuffix(".partial").rpartition(".")[2]
        keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        arguments = call.args[1:] if callee in ("HttpHook", "HttpAsyncHook") else call.args  # the method comes first
        first = arguments[0] if arguments else None
        text = self._text(first)
        self._settings(keywords, callee)
        if callee in _DEFAULT_CONN_IDS and not arguments and not any(key.endswith("conn_id") for key in keywords):
            needs.connection(_DEFAULT_CONN_IDS[callee], _kind(callee))
        if text and "{" not in text and (callee.endswith("Hook") or callee in ("get_connection", "get_hook")):
            needs.connection(text, _kind(callee))
        elif text and function.endswith("Connection.get"):
            needs.connection(text, None)
        elif function.endswith("Variable.get") and (key := text or self._text(keywords.get("key"))):
            if len(call.args) < 2 and not {"default", "default_var"} & keywords.keys():
                needs.variables.add(key)
        elif function in _GETENV and text:
            needs.environment(text, required=len(call.args) + len(keywords) < 2)
        elif _CONNECTS.search(function):
            if variable := self._env_name(first or keywords.get("dsn")):
                needs.environment(variable, required=True, part=None if system_in(variable) else "URL")
        elif _WEB_CALL.search(function):
            address = self._text(call.args[1]) if callee == "request" and len(call.args) > 1 else text
            url = re.match(r"https?://[\w.-]+(:\d+)?(?=[/?]|$)", self._text(keywords.get("url")) or address or "")
            needs.web_hosts += [urlsplit(url[0]).netloc] if url else []
        elif callee in _FILE_WRITERS or (callee == "open" and re.fullmatch("[wax]b?", self._mode(call))):
            needs.writes_files = True

    def _mode(self, call: ast.Call) -> str:
        return (self._text(call.args[-1]) if call.args else None) or ""

    def _settings(self, settings: dict[str, ast.expr], callee: str) -> None:
        """The keyword arguments of a call, or a dictionary that may become them."""
        for name, value in settings.items():
            self._named_value(name, value, callee)
        database = next((self._text(settings[key]) for key in ("dbname", "database") if key in settings), None)
        if "host" in settings and settings.keys() & {"dbname", "database", "user"} and not system_in(callee):
            self._needs.address(self._text(settings["host"]), self._text(settings.get("port")), database)
            for key in settings.keys() & PARTS.keys():
                if variable := self._env_name(settings[key]):
                    self._needs.environment(variable, required=True, part=PARTS[key])
        elif re.match("Postgres|SQL|Sql", callee):
            schema = self._text(settings.get("schema")) if callee == "PostgresHook" else None  # its old name
            self._needs.address(None, None, database or schema)

    def _named_value(self, name: str, value: ast.expr, callee: str) -> None:
        text = self._text(value)
        if text and name == "bash_command" and _COMMAND_WRITES.search(text):
            self._needs.writes_files = True
        if not text or not re.fullmatch(r"[\w.-]+", text):
            return
        if name.endswith("conn_id"):
            # A transfer's class names two systems, and its arguments tell which is which.
            self._needs.connection(text, _kind(name) or (_kind(callee) if name == "conn_id" else None))
        elif name.endswith(("bucket", "bucket_name")) or name == "Bucket":
            self._needs.buckets.append(text)

    def _entries(self, node: ast.Dict) -> dict[str, ast.expr]:
        return {key: value for at, value in zip(node.keys, node.values, strict=True) if (key := self._text(at))}

    def _resolve(self, node: ast.expr | None) -> ast.expr | None:
        for _ in range(_LONGEST_CHAIN):
            match node:
                case ast.Name(id=name) | ast.Attribute(attr=name):
                    node = self._names.get(name)
                case ast.Call(func=ast.Name(id="int" | "str"), args=[inner]):
                    node = inner
        return node

    def _env_name(self, node: ast.expr | None) -> str | None:
        match self._resolve(node):
            case ast.Subscript(value=mapping, slice=key) if ast.unparse(mapping) in ("os.environ", "environ"):
                return self._text(key)
            case ast.Call(func=function, args=[key, *_]) if ast.unparse(function) in _GETENV:
                return self._text(key)
        return None

    def _text(self, node: ast.expr | None, depth: int = 0) -> str | None:
        """The value, where the source alone gives it. The unknown parts of an f-string read `{}`."""
        match self._resolve(node) if depth < _LONGEST_CHAIN else None:
            case ast.Constant(value=str() | int() as value):
                return str(value)
            case ast.Call(func=function, args=[_, default]) if ast.unparse(function).endswith(
                (*_GETENV, "Variable.get")
            ):
                return self._text(default, depth + 1)
            case ast.FormattedValue(value=inner):
                return self._text(inner, depth + 1)
            case ast.JoinedStr(values=parts):
                return "".join(self._text(part, depth + 1) or "{}" for part in parts)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return "".join(self._text(part, depth + 1) or "{}" for part in (left, right))
        return None


def _kind(name: str) -> str | None:
    return POSTGRES if re.search(r"postgres|^pg_", name.lower()) else "fs" if "File" in name else system_in(name)
