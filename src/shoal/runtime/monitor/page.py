"""A report as one HTML page. It runs no script and fetches nothing, and all text in it is escaped."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from typing import Any

from shoal.runtime.monitor.findings import findings
from shoal.runtime.monitor.history import History
from shoal.runtime.monitor.plots import plots
from shoal.runtime.monitor.words import shortened, without_secrets
from shoal.runtime.sizes import size_text

RUNNING = "Running"
_MOST_LETTERS = 2000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_ROW, _BOX, _MARGIN = 58, 30, 70
_STYLE = """
body { font: 15px/1.45 sans-serif; color: #222; max-width: 1120px; margin: 2em auto; padding: 0 1em }
h1 small { color: #666; font-weight: normal } h2 { margin: 1.2em 0 .4em; font-size: 1.15em }
th { text-align: left; padding-right: 1.5em; vertical-align: top }
td, li, figcaption { overflow-wrap: anywhere }
pre { background: #fdf0ee; padding: 1em; white-space: pre-wrap }
figure { display: inline-block; margin: .8em .5em 0 0; vertical-align: top; max-width: 100% }
figcaption { font-weight: bold; max-width: 540px } img, svg { max-width: 100% }
svg text { font-size: 13px } svg .channel { fill: #555 } svg rect { fill: #e9f1f9; stroke: #2a6fb0 }
svg path { fill: none; stroke: #2a6fb0; stroke-width: 1.5 }
"""


def bare_page(state: str, error: str = "") -> str:
    """For when nothing can be drawn."""
    refresh = '<meta http-equiv="refresh" content="2">' * (state == RUNNING)
    head = f'<!doctype html><meta charset="utf-8">{refresh}<title>{state}</title>'
    return f"{head}<h1>{state}</h1><pre>{_lines(error.splitlines())}</pre>"


def page(history: History, state: str, settings: dict[str, str], error: str = "") -> str:
    with history.lock:
        seconds, found, charts = history.now(), list(findings(history)), list(plots(history))
        steps, counts = dict(history.steps), history.counts
        facts = {"input": "; ".join(history.inputs), **settings}
        facts["this process's peak memory"] = size_text(history.peak_memory) if history.peak_memory else ""
        facts |= {
            name: f"{counts[kind]:,}"
            for kind, name in (("attempt", "tasks run"), ("superstep", "supersteps"))
            if counts[kind]
        }
    rows = "".join(f"<tr><th>{name}<td>{_text(value)}" for name, value in facts.items() if value)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
{'<meta http-equiv="refresh" content="5">' * (state == RUNNING)}
<title>{state}: Shoal job</title>
<style>{_STYLE}</style>
<h1>{state} <small>{seconds:,.1f} s</small></h1>
{f"<pre>{_lines(error.splitlines())}</pre>" * bool(error)}
<ul>{"".join(f"<li>{_text(finding)}" for finding in found)}</ul>
<h2>Input and settings</h2>
<table>{rows}</table>
{f"<h2>Job graph</h2>{_job_graph(steps)}" * bool(steps)}
<h2>Plots</h2>
{"".join(_figure(*chart) for chart in charts)}
</html>
"""


def _text(text: str, most: int = _MOST_LETTERS) -> str:
    return escape(shortened(without_secrets(text[: 2 * _MOST_LETTERS]), most))


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(_text, list(lines)[:50]))


def _figure(title: str, chart: Any) -> str:
    image = f'<img alt="{_text(title)}" src="data:image/svg+xml;base64,{b64encode(chart.render()).decode()}">'
    return f"<figure><figcaption>{_text(title, 120)}</figcaption>{image}</figure>"


def _job_graph(steps: dict[int, dict[str, Any]]) -> str:
    """A box for each step, with what leaves it written below, and an arc from each of its inputs."""
    tops, parts = {number: _ROW * row + 2 for row, number in enumerate(steps)}, []
    for number, step in steps.items():
        top, title = tops[number], step["title"]
        sizes = [] if step["rows"] is None else [f"{step['rows']:,} rows"]
        sizes += [size_text(step["bytes"])] if step["bytes"] else []
        channel, left = _text(", ".join([step["channel"], *sizes])), _MARGIN + 10
        parts += [
            f'<rect x="{_MARGIN}" y="{top}" width="1000" height="{_BOX}" rx="5"/>',
            f'<text x="{left}" y="{top + 20}">{_text(title, 140)}<title>{_text(title)}</title></text>',
            f'<text class="channel" x="{left}" y="{top + _BOX + 17}">↓ {channel}</text>',
            *(_arrow(tops[source] + _BOX - 6, top + 8) for source in step["inputs"] if source in tops),
        ]
    size = f"0 0 1080 {_ROW * len(steps)}"
    return f'<svg role="img" aria-label="The job graph" viewBox="{size}">{"".join(parts)}</svg>'


def _arrow(start: int, end: int) -> str:
    bend = max(0, _MARGIN - 20 - abs(end - start) // 5)
    return f'<path d="M{_MARGIN} {start} C{bend} {start} {bend} {end} {_MARGIN} {end} m-6 -4 l6 4 l-6 4"/>'
