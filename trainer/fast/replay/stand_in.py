"""What an Algorithm has as its `local_replay_buffer` while the steps are kept in arrays."""

from typing import Any, SupportsIndex

from ray.rllib.algorithms import Algorithm
from ray.rllib.utils import force_list
from ray.rllib.utils.typing import EpisodeType

from trainer.fast.replay import conversion
from trainer.fast.replay.buffer import ArrayBuffer

_SHARED = ("capacity", "metrics", "rng")
"""The attributes of RLlib's buffer that the arrays use too."""


class StandIn:
    """Takes episodes and gives counts. For all else, RLlib's buffer takes over for good."""

    arrays: ArrayBuffer
    given_back_because: str
    """Why RLlib's buffer has taken over, once it has."""

    def __init__(self, algorithm: Algorithm) -> None:
        arrays = conversion.to_arrays(algorithm.local_replay_buffer)
        vars(self).update(arrays=arrays, given_back_because="", _algorithm=algorithm)

    def add(self, episodes: EpisodeType | list[EpisodeType], *args: Any, **options: Any) -> None:
        if args or options or self.given_back_because:
            self._rllibs_for("add").add(episodes, *args, **options)
        else:
            self.arrays.add(force_list(episodes))

    def give_back(self, reason: str) -> None:
        """Moves all steps to RLlib's buffer, and makes that the Algorithm's again."""
        rllibs = conversion.to_episodes(self.arrays)
        if self._algorithm.local_replay_buffer is self:
            self._algorithm.local_replay_buffer = rllibs
        self.arrays.steps.clear()
        self.arrays.episodes.clear()
        self.given_back_because = reason

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lets it pass `isinstance`, by which RLlib and scripts tell whether to set priorities."""
        return type(self.arrays.rllibs)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A copy or a pickle is of RLlib's buffer, with all the steps."""
        return self._rllibs_for("whole state").__reduce_ex__(protocol)

    def __len__(self) -> int:
        return self.get_num_timesteps()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(vars(self)["arrays"].rllibs, name):
            raise AttributeError(name)
        if name.startswith("get_") and hasattr(self.arrays, name) and not self.given_back_because:
            return getattr(self.arrays, name)
        return getattr(self._rllibs_for(name), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self._rllibs_for(name), name, value)

    def _rllibs_for(self, name: str) -> Any:
        if not self.given_back_because and name not in _SHARED:
            self.give_back(f"The run's code uses the buffer's {name}.")
        return self.arrays.rllibs
