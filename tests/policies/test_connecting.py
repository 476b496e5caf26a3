"""The snippets on the card of a served module that several agents share."""

import ast
import json
import subprocess

import pytest

from rlweb.runs.selectors.endpoints import Address
from rlweb.runs.selectors.snippets import curl_for, python_for

ODD = "a'\"$(exit 1)\n`b`"


@pytest.fixture
def address():
    return Address(url="http://127.0.0.1:20000", key="key")


def test_python_names_the_agent_as_text(address):
    program = ast.parse(python_for(address, [0.0], learns=False, agents=[ODD, ODD + "2"]))
    named = [node for node in ast.walk(program) if isinstance(node, ast.keyword)]
    assert {node.arg: node.value.value for node in named} == {"key": "key", "agent": ODD}


def test_curl_names_the_agent_as_text(address):
    script = "curl() { cat; }\n" + curl_for(address, [0.0], [ODD, "b"])
    sent = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout
    assert json.loads(sent.splitlines()[0])["agent"] == ODD
