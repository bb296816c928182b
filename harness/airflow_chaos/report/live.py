"""The progress line at the foot of a real terminal."""

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text


class LiveLine:
    def __init__(self) -> None:
        self._console = Console()
        doing = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._progress = Progress(
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=doing),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=4,
        )
        self._task = self._progress.add_task("", total=None)

    @property
    def width(self) -> int:
        return max(self._console.width, 40)

    def start(self) -> None:
        self._progress.start()

    def stop(self) -> None:
        self._progress.live.stop()

    def show(self, done: int, due: int, running: str) -> None:
        self._progress.update(self._task, description=f"{done}/{max(due, done)} done  {running}")

    def print(self, text: str, style: str, styled: int | None) -> None:
        line = Text(text)
        line.stylize(style, 0, styled)
        self._console.print(line, soft_wrap=True)
