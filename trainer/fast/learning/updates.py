"""Takes the bookkeeping out of an update: its minibatches, training modes and target networks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from ray.rllib.algorithms.dqn.dqn_learner import DQNLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as names
from ray.rllib.utils.minibatch_utils import MiniBatchCyclicIterator
from ray.rllib.utils.torch_utils import update_target_network
from torch import nn

from trainer.fast import columns
from trainer.fast.parts import is_inherited, require_inherited, require_uncompiled


def applies_to(learner: Learner) -> bool:
    return True


def install(learner: Learner) -> None:
    require_inherited(learner, TorchLearner, "_update")
    require_uncompiled(learner)
    learner._update = _InTrainingMode(learner)
    learner._create_iterator_if_necessary = partial(_iterate, learner._create_iterator_if_necessary)
    if is_inherited(learner, DQNLearner, "after_gradient_based_update"):
        learner.after_gradient_based_update = _TargetUpdates(learner)


class _InTrainingMode:
    """Runs an update, in which `module.train()` does nothing if all layers are in that mode."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._update = learner, learner._update
        self._layers: WeakKeyDictionary[nn.Module, _Layers] = WeakKeyDictionary()

    def __call__(self, batch: dict[str, Any]) -> Any:
        modules = [m for m in self._learner.module.values() if isinstance(m, nn.Module)]
        for module in modules:
            vars(module)["train"] = partial(self._train, module)
        try:
            return self._update(batch)
        finally:
            for module in modules:  # A module that its user copies or pickles has nothing of ours.
                vars(module).pop("train", None)

    def _train(self, module: nn.Module, mode: bool = True) -> nn.Module:
        if (layers := self._layers.get(module)) is None or not layers.are_current():
            layers = self._layers[module] = _Layers(module)
        if mode and module.training and layers.need_no_switch():
            return module
        return type(module).train(module, mode)


class _Layers:
    """A network's layers, listed once, since torch takes longer to walk them than to use them."""

    def __init__(self, network: nn.Module) -> None:
        every = list(network.modules())
        self._inner = every[1:]  # The network itself must be free to go.
        self._tables = [layer._modules for layer in every]
        self._first_tables = [dict(table) for table in self._tables]
        self._only_set_flags = all(type(layer).train is nn.Module.train for layer in every)

    def are_current(self) -> bool:
        """Returns False once a layer has been added or replaced."""
        return self._tables == self._first_tables

    def need_no_switch(self) -> bool:
        return self._only_set_flags and all([layer.training for layer in self._inner])  # noqa: C419


def _iterate(by_rllib: Callable[..., Any], **arguments: Any) -> Any:
    """Returns RLlib's minibatches, cut by index where they are plain rows of tensors."""
    iterator = by_rllib(**arguments)
    if type(iterator) is not MiniBatchCyclicIterator:
        return iterator
    batches = iterator._batch.policy_batches.values()
    if any(Columns.SEQ_LENS in batch or Columns.INFOS in batch for batch in batches):
        return iterator
    return _minibatches(iterator)


def _minibatches(iterator: MiniBatchCyclicIterator) -> Iterator[MultiAgentBatch]:
    size, shuffles = iterator._minibatch_size, iterator._shuffle_batch_per_epoch
    streams = {
        module: _cycle(batch, size, shuffles=shuffles)
        for module, batch in iterator._batch.policy_batches.items()
    }
    for _ in range(iterator._num_total_minibatches):
        minibatch = {module: next(stream) for module, stream in streams.items()}
        yield MultiAgentBatch(minibatch, len(iterator._batch))


def _cycle(batch: SampleBatch, size: int, *, shuffles: bool) -> Iterator[SampleBatch]:
    """Goes round the rows for ever, and shuffles each time that it has reached their end."""
    nested = {name: (column, columns.leaves_of(column)) for name, column in batch.items()}
    order, start = np.arange(len(batch)), 0
    while True:
        parts, needed = [], size
        while start + needed >= len(order):
            parts.append(order[start:])
            needed, start = needed - len(parts[-1]), 0
            if shuffles:
                order = order[np.random.permutation(len(order))]
        rows = torch.from_numpy(np.concatenate([*parts, order[start : start + needed]]))
        start += needed
        yield SampleBatch(
            {
                name: columns.nested_like(column, [_take(leaf, rows) for leaf in leaves])
                for name, (column, leaves) in nested.items()
            }
        )


def _take(column: Any, rows: torch.Tensor) -> Any:
    if isinstance(column, torch.Tensor):
        return column.index_select(0, rows if column.is_cpu else rows.to(column.device))
    return column[rows.numpy()]


class _TargetUpdates:
    """Ends an update as DQNLearner does, but moves the target networks' tensors in place."""

    def __init__(self, learner: DQNLearner) -> None:
        self._learner = learner
        self._pairs: WeakKeyDictionary[nn.Module, _Pair] = WeakKeyDictionary()

    def __call__(self, *, timesteps: dict[str, Any]) -> None:
        learner, now = self._learner, timesteps.get(names.NUM_ENV_STEPS_SAMPLED_LIFETIME, 0)
        base: Any = super(DQNLearner, learner)
        base.after_gradient_based_update(timesteps=timesteps)
        for name, wrapped in learner.module.items():
            config, module = learner.config.get_config_for_module(name), wrapped.unwrapped()
            is_due = now - learner.last_update_ts_by_mid[name] >= config.target_network_update_freq
            if is_due and isinstance(module, TargetNetworkAPI):
                for main, target in module.get_target_network_pairs():
                    self._move(target, main, config.tau)
                learner.last_update_ts_by_mid[name] = now
                log = learner.metrics.log_value
                log((name, names.NUM_TARGET_UPDATES), 1, reduce="lifetime_sum")
                log((name, names.LAST_TARGET_UPDATE_TS), now, reduce="max")

    @torch.no_grad()
    def _move(self, target: nn.Module, main: nn.Module, tau: float) -> None:
        if (pair := self._pairs.get(target)) is None or not pair.is_current(main):
            pair = self._pairs[target] = _Pair(target, main)
        if pair.targets:
            torch._foreach_lerp_(pair.targets, pair.mains, tau)
        else:
            update_target_network(main, target, tau)


class _Pair:
    """The tensors of a target network and of its main one, or none if RLlib must move them."""

    def __init__(self, target: nn.Module, main: nn.Module) -> None:
        self._main, self._layers = main, (_Layers(target), _Layers(main))
        targets, mains = (network.state_dict(keep_vars=True) for network in (target, main))
        are_floats = all(torch.is_tensor(t) and t.is_floating_point() for t in targets.values())
        is_steady = are_floats and not has_changing_buffers(main)
        # Tied weights have several names, and must move once.
        names_by_id = {id(tensor): name for name, tensor in targets.items()} if is_steady else {}
        self.targets = [targets[name] for name in names_by_id.values()]
        self.mains = [mains[name] for name in names_by_id.values()]

    def is_current(self, main: nn.Module) -> bool:
        of_target, of_main = self._layers
        return main is self._main and of_target.are_current() and of_main.are_current()


def has_changing_buffers(network: nn.Module) -> bool:
    """Returns whether a list of the network's tensors could go stale, as a buffer is replaced."""
    return any(not name.endswith("_const") for name, _ in network.named_buffers())
