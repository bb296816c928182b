"""The GitHub Actions workflow that `init --github` writes."""

import json
from pathlib import Path

from airflow_chaos.errors import InputError


def write_workflow(root: Path) -> Path:
    """`root` holds chaos.yaml. The file goes to the top of its repository, the only place where GitHub looks."""
    root = root.resolve()
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    path = top / ".github" / "workflows" / "airflow-chaos.yml"
    text = Path(__file__).with_name("github.yml").read_text(encoding="utf-8")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text.replace("PROJECT_FOLDER", json.dumps(root.relative_to(top).as_posix())))
    except OSError as error:
        if path.exists():
            raise InputError(f"{path} already exists, and was left as it is. Remove it to get a new one.") from None
        raise InputError(f"Cannot write {path}: {error.strerror}. Make its folder writable.") from None
    return path
