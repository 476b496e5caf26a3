"""A few lines of Python that use an exported model. Every name in them is a quoted string."""

from collections import defaultdict
from typing import Any

from rlweb.policies.models import OnnxModel

Port = dict[str, Any]
"""The description of one of the model's inputs or outputs."""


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
    for port in given:
        lines.append(f"        {port['name']!r}: np.array([{_value(port)}], {port['dtype']!r}),")
    lines.append("    }")
    if states:
        lines.append("    outputs = session.run(None, batch | state)")
        lines.append(f"    state.update(zip(state, outputs[{len(outputs)}:]))")
    else:
        lines.append("    outputs = session.run(None, batch)")
    parts = [(port["path"], f"outputs[{index}][0]") for index, port in enumerate(outputs)]
    return "\n".join([*lines, f"    return {_nested(parts)}", ""])


def _initial(port: Port) -> str:
    return f"np.full({(1, *port['shape'][1:])!r}, {port['initial']!r}, {port['dtype']!r})"


def _value(port: Port) -> str:
    if port["role"] == "agent":
        return f"{port['agents']!r}.index(agent)"
    return port["role"] + "".join(f"[{key!r}]" for key in port.get("path", ()))


def _nested(parts: list[tuple[list[Any], str]]) -> str:
    """Returns a Dict's or a Tuple's literal, from the path and the text of each leaf."""
    if not parts[0][0]:
        return parts[0][1]
    inner = defaultdict(list)
    for (key, *rest), text in parts:
        inner[key].append((rest, text))
    if list(inner) == list(range(len(inner))):
        return f"({', '.join(map(_nested, inner.values()))},)"
    items = ", ".join(f"{key!r}: {_nested(leaves)}" for key, leaves in inner.items())
    return f"{{{items}}}"
