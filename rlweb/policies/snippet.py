"""A few lines of Python that use an exported model. Every name in them is a quoted string."""

from collections import defaultdict
from typing import Any

from rlweb.policies.models import OnnxModel

Port = dict[str, Any]


def snippet_of(model: OnnxModel) -> str:
    inputs, outputs = model.description["inputs"], model.description["outputs"]
    states = [port for port in inputs if port["role"] == "state"]
    given = [port for port in inputs if port["role"] != "state"]
    lines = ["import numpy as np", "import onnxruntime", ""]
    lines += [f"session = onnxruntime.InferenceSession({str(model)!r})", "", ""]
    if states:
        lines += [
            "def new_state():  # One for each agent, at the start of each episode.",
            "    return {",
        ]
        lines += [f"        {port['name']!r}: {_initial(port)}," for port in states]
        lines += ["    }", "", ""]
    lines += [
        f"def act({', '.join(dict.fromkeys(port['role'] for port in inputs))}):",
        "    batch = {",
    ]
    lines += [f"        {p['name']!r}: np.array([{_value(p)}], {p['dtype']!r})," for p in given]
    lines += ["    }", f"    outputs = session.run(None, batch{' | state' * bool(states)})"]
    lines += [f"    state.update(zip(state, outputs[{len(outputs)}:]))"] * bool(states)
    parts = [(port["path"], f"outputs[{index}][0]") for index, port in enumerate(outputs)]
    return "\n".join([*lines, f"    return {_nested(parts)}", ""])


def _initial(port: Port) -> str:
    return f"np.full({(1, *port['shape'][1:])!r}, {port['initial']!r}, {port['dtype']!r})"


def _value(port: Port) -> str:
    if port["role"] == "agent":
        return f"{port['agents']!r}.index(agent)"
    return port["role"] + "".join(f"[{key!r}]" for key in port.get("path", ()))


def _nested(parts: list[tuple[list[Any], str]]) -> str:
    """The literal of a Dict or a Tuple, from the path and the text of each of its leaves."""
    if not parts[0][0]:
        return parts[0][1]
    inner = defaultdict(list)
    for (key, *rest), text in parts:
        inner[key].append((rest, text))
    if list(inner) == list(range(len(inner))):
        return f"({', '.join(map(_nested, inner.values()))},)"
    return f"{{{', '.join(f'{key!r}: {_nested(each)}' for key, each in inner.items())}}}"
