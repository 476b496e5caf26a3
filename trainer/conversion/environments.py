"""What an old config's environment means today: its id, and Atari's preprocessing."""

from trainer.conversion.draft import Draft, Level, grid_in
from trainer.envs import atari, ids
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.observations import ATARI, ATARI_SIZE


def settle_environment(draft: Draft) -> None:
    """Notes a retired id, and turns on Atari's preprocessing as the old stack did."""
    given = draft.value_of(ENV)
    envs = [choice for choice in grid_in(given) or [given] if isinstance(choice, str)]
    for env in envs:
        if current := ids.successor_of(env):
            message = f"{env} is retired. Today's version is {current}, which may differ. Use that?"
            draft.note("env", message, Level.ASKED)
    if envs and all(map(atari.game_of, envs)):
        if draft.value_of(ATARI) is None:
            draft.carry("env", ATARI, True)
            message = "The old stack preprocessed Atari games unasked, so observations.atari is on."
            draft.note("env", f"{message} A lost life no longer ends an episode.")
    elif size := draft.carried.pop(ATARI_SIZE, None):
        level = Level.MINOR if size.value == 84 else Level.CHANGED
        draft.note(size.key, "Left out. Only the frames of an Atari game are resized.", level)
