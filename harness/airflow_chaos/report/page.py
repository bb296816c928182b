"""`report.html`."""

from collections.abc import Sequence
from html import escape

from airflow_chaos.report.markdown import render_markdown
from airflow_chaos.results import Results


def render_page(results: Results, earlier: Sequence[Results]) -> str:
    return f'<!doctype html><meta charset="utf-8"><title>airflow-chaos</title><pre>{escape(render_markdown(results, earlier))}</pre>'
