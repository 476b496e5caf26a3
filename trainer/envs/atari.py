"""Atari's ids, which are known with or without ale-py, and its usual preprocessing."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainer.envs.interfaces import GymEnv

_GAMES = """Adventure AirRaid Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone
    BeamRider Berzerk Bowling Boxing Breakout Carnival Centipede ChopperCommand CrazyClimber
    Defender DemonAttack DoubleDunk ElevatorAction Enduro FishingDerby Freeway Frostbite Gopher
    Gravitar Hero IceHockey Jamesbond JourneyEscape Kangaroo Krull KungFuMaster MontezumaRevenge
    MsPacman NameThisGame Phoenix Pitfall Pong Pooyan PrivateEye Qbert Riverraid RoadRunner Robotank
    Seaquest Skiing Solaris SpaceInvaders StarGunner Tennis TimePilot Tutankham UpNDown Venture
    VideoPinball WizardOfWor YarsRevenge Zaxxon"""
_ID = re.compile(
    rf"(?:ale_py:)?(?:ALE/(\w+)-v\d|({'|'.join(_GAMES.split())})(?:NoFrameskip|Deterministic)?-v\d)"
)


def game_of(env_id: str) -> str | None:
    """Returns the game's name, or None unless the id is of an Atari game played from pixels."""
    match = _ID.fullmatch(env_id)
    return (match[1] or match[2]) if match else None


def preprocessed(env_id: str, env_config: Mapping[str, Any], size: int) -> GymEnv:
    """Returns the game with the usual preprocessing, in frames of `size` by `size` pixels.

    An episode is a whole game, and its rewards are the game's own points. RLlib's wrapper ends an
    episode at each lost life, so its returns match no published score.
    """
    import gymnasium

    options = dict(env_config)
    skip = options.pop("frameskip", 4)
    return gymnasium.wrappers.AtariPreprocessing(
        gymnasium.make(env_id, frameskip=1, **options),
        frame_skip=skip,
        screen_size=size,
        grayscale_newaxis=True,
        scale_obs=True,
    )
