"""The calls that a client may make, and the error by which one is refused."""

from http import HTTPStatus
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

MAX_BODY_BYTES = 16 * 2**20
MAX_CALLS = 4096
"""The most calls that one batch may hold."""

Id = Annotated[str, Field(min_length=1, max_length=200)]


class Refusal(Exception):
    def __init__(self, message: str, status: int = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = int(status)

    def to_data(self) -> dict[str, Any]:
        return {"error": str(self), "status": self.status}


class Call(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class StartEpisode(Call):
    episode_id: Id | None = None
    training_enabled: bool = True
    agent: Annotated[str, Field(max_length=500)] | int | None = None


class GetAction(Call):
    episode_id: Id
    observation: Any
    action_mask: Any = None


class LogAction(Call):
    episode_id: Id
    observation: Any
    action: Any


class LogReturns(Call):
    episode_id: Id
    reward: float = Field(allow_inf_nan=False)
    info: dict[str, Any] | None = None


class EndEpisode(Call):
    episode_id: Id
    observation: Any
    truncated: bool = False


CALLS: dict[str, type[Call]] = {
    "start_episode": StartEpisode,
    "get_action": GetAction,
    "log_action": LogAction,
    "log_returns": LogReturns,
    "end_episode": EndEpisode,
}


def read(name: object, arguments: object) -> Call:
    """Returns the call of that name. Raises Refusal if there is none, or for wrong arguments."""
    if not isinstance(name, str) or name not in CALLS:
        raise Refusal(f"No such call. There are {', '.join(CALLS)}.", HTTPStatus.NOT_FOUND)
    try:
        return CALLS[name].model_validate(arguments)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))[:80]
        if first["type"] == "extra_forbidden":
            takes = ", ".join(CALLS[name].model_fields)
            raise Refusal(f"{name} takes {takes}, and no {field}.") from None
        raise Refusal(f"{field}: {first['msg']}.") from None


def read_batch(arguments: dict[str, Any]) -> list[Call | Refusal]:
    """Returns the batch's calls, with a Refusal in the place of each that cannot be read."""
    calls = arguments.get("calls")
    if len(arguments) > 1 or not isinstance(calls, list):
        raise Refusal('A batch has calls: a list of {"call": name, ...its arguments}.')
    if len(calls) > MAX_CALLS:
        too_many = f"A batch has at most {MAX_CALLS:,} calls, and this has {len(calls):,}."
        raise Refusal(too_many, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    parsed: list[Call | Refusal] = []
    for call in calls:
        name = call.pop("call", None) if isinstance(call, dict) else None
        try:
            parsed.append(read(name, call))
        except Refusal as refusal:
            parsed.append(refusal)
    return parsed
