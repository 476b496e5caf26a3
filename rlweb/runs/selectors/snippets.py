"""Python and curl that play an episode against a served policy, as they stand.

Training is off in both, so that their made-up observations teach the policy nothing.
"""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from rlweb.runs.models import Job
from rlweb.runs.selectors.endpoints import Address, address_of


def connection_to(job: Job | None) -> dict[str, Any] | None:
    """Returns a serving job's address and snippets for its page, or None if it is not serving."""
    if not (job and (address := address_of(job))):
        return None
    example = job.serving["example"]
    agents = job.serving.get("agents", [])
    return {
        "address": address,
        "python": python_for(address, example, learns=job.kind == Job.Kind.TRAIN, agents=agents),
        "curl": curl_for(address, example, agents),
    }


def python_for(address: Address, example: Any, *, learns: bool, agents: Sequence[str] = ()) -> str:
    training = "training_enabled=False)  # True, to learn from it" if learns else ")"
    if agents:
        others = ", ".join(map(repr, agents[1:]))
        training = f"agent={agents[0]!r})  # Each agent has episodes of its own: also {others}"
    return f"""from policy_client import PolicyClient

client = PolicyClient({address.url!r}, key={address.key!r})
episode = client.start_episode({training}
observation = {_literal(example)}
for _ in range(3):
    action = client.get_action(episode, observation)
    print(action)  # Step your simulator here, for the next observation and a reward.
    client.log_returns(episode, 1.0)
client.end_episode(episode, observation)
"""


def curl_for(address: Address, example: Any, agents: Sequence[str] = ()) -> str:
    """Returns a shell script that plays one step.

    The body goes through a pipe, since an image is too long for an argument.
    """
    url = shlex.quote(address.url)
    header = shlex.quote(f"Authorization: Bearer {address.key}")
    id_field = r"\"episode_id\": \"$episode\""
    id_and_observation = rf"{id_field}, \"observation\": $observation"
    agent_field = '"' + shlex.quote(f', "agent": {json.dumps(agents[0])}') + '"' if agents else ""
    return f"""call() {{
  printf %s "$2" | curl -sS --noproxy '*' -d @- -H {header} {url}/v1/"$1"
  echo
}}
episode=curl-$$-$(date +%s)
observation={_for_shell(example)}
call start_episode "{{{id_field}, \\"training_enabled\\": false{agent_field}}}"
call get_action "{{{id_and_observation}}}"
call log_returns "{{{id_field}, \\"reward\\": 1}}"
call end_episode "{{{id_and_observation}}}"
"""


def _literal(example: Any) -> str:
    if not isinstance(example, dict):
        return repr(example)
    if "fill" in example:
        text = repr(example["fill"])
        for size in reversed(example["shape"]):
            text = f"[{text}] * {size:d}"
        return text
    if isinstance(parts := example["parts"], list):
        return f"[{', '.join(map(_literal, parts))}]"
    return f"{{{', '.join(f'{name!r}: {_literal(part)}' for name, part in parts.items())}}}"


def _for_shell(example: Any) -> str:
    if _is_abridged(example):
        program = f"import json; print(json.dumps({_literal(example)}))"
        return f"$(python3 -c {shlex.quote(program)})"
    return shlex.quote(json.dumps(_written_out(example)))


def _is_abridged(example: Any) -> bool:
    """Returns whether it has an array that is given as a shape and one value."""
    if not isinstance(example, dict):
        return False
    if "fill" in example:
        return True
    parts = example["parts"]
    return any(map(_is_abridged, parts if isinstance(parts, list) else parts.values()))


def _written_out(example: Any) -> Any:
    if not isinstance(example, dict):
        return example
    if isinstance(parts := example["parts"], list):
        return [_written_out(part) for part in parts]
    return {name: _written_out(part) for name, part in parts.items()}
