"""How numbers, times and names are shown on every page."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from django import template
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

register = template.Library()

DASH = "\N{EM DASH}"


@register.filter
def figure(value: float | None) -> str:
    """Formats a number to four significant digits, never dropping its sign or magnitude."""
    if value is None:
        return DASH
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "\N{INFINITY}" if value > 0 else "-\N{INFINITY}"
    if 1000 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:.4g}"


@register.filter
def count(value: int | None) -> str:
    return DASH if value is None else f"{value:,}"


@register.filter
def counted(value: int, noun: str) -> str:
    """Returns the number with its noun, as in "1 episode" and "1,200 episodes"."""
    return f"{count(value)} {noun}{pluralize(value)}"


@register.filter
def games_in(games: int, episodes: int) -> str:
    """Returns the number of games, and of episodes too if an episode held several games."""
    if episodes == games:
        return counted(games, "game")
    return f"{counted(games, 'game')} in {counted(episodes, 'episode')}"


@register.filter
def percent(share: float) -> str:
    """Formats a share as a percentage, which is 0% or 100% only if the share is exactly that."""
    whole = round(100 * share)
    return {0: "<1%", 100: ">99%"}.get(whole, f"{whole}%") if 0 < share < 1 else f"{whole}%"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return DASH
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days:,} d {hour} h"
    if hours:
        return f"{hour} h {minute} min"
    return f"{minute} min {second} s" if minutes else f"{second} s"


@register.filter
def megabytes(size: float | None) -> str:
    if size is None:
        return DASH
    return f"{size:,.0f} MB" if size < 1024 else f"{size / 1024:,.1f} GB"


@register.filter
def ago(moment: datetime | None) -> str:
    if moment is None:
        return DASH
    seconds = (timezone.now() - moment).total_seconds()
    text = "just now" if seconds < 60 else " ".join(duration(seconds).split()[:2]) + " ago"
    exact = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, text)


@register.filter
def amounts(resources: dict[str, float]) -> str:
    return ", ".join(f"{amount:g} {name}" for name, amount in resources.items()) or "nothing"


@register.filter
def sparkline(values: Sequence[float | None]) -> str:
    """Returns the SVG path of a line in a box of 100 by 24. None is a gap."""
    present = [value for value in values if value is not None]
    if not present:
        return ""
    low, high = min(present), max(present)
    steps, pen_down = [], False
    for index, value in enumerate(values):
        if value is not None:
            height = (value / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
            point = f"{2 + 96 * index / max(len(values) - 1, 1):.1f} {22 - 20 * height:.1f}"
            steps.append(f"L{point}" if pen_down else f"M{point}h0")
        pen_down = value is not None
    return "".join(steps)


@register.filter
def colour(module: str, modules: list[str]) -> int:
    """Returns a module's place in the palette. The charts count the same way."""
    return modules.index(module) % 8 if module in modules else 0


@register.filter
def cycled(pk: int) -> int:
    """Returns a run's place in the palette."""
    return pk % 8


@register.filter
def brief(space: object) -> str:
    """Describes a Gymnasium space, leaving out a Box's bounds if it has one for each number."""
    text = re.sub(r"Box\(\[[^()]*\], ", "Box(", " ".join(str(space).split()))
    return text if len(text) <= 300 else f"{text[:299]}\N{HORIZONTAL ELLIPSIS}"


@register.filter
def pairs(mapping: dict[str, object]) -> list[tuple[str, object]]:
    """Returns a mapping's items.

    In a template, `.items` would give the value of a key that a user named `items`.
    """
    return list(mapping.items())


@register.filter
def lookup(mapping: Mapping[str, object], key: str) -> object:
    """Returns the value under a key that the template computes, or "" if there is none."""
    return mapping.get(key, "")


@register.filter
def last_part(path: str) -> str:
    return path.rpartition(".")[2]


@register.filter
def setting(text: str) -> str:
    """Formats a sampled setting, such as a learning rate, to four digits."""
    return f"{float(text):.4g}" if re.fullmatch(r"-?\d+\.\d{7,}(e[-+]\d+)?", text) else text


@register.filter
def with_code(text: str) -> str:
    """Shows as code what a message for the terminal has between backticks."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))
