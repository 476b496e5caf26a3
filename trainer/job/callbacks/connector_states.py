"""Adds up what the remote runners' connectors have learnt, such as a filter's statistics."""

from functools import partial
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.utils.filter import RunningStat

State = dict[Any, Any]


def merge_by_name(algorithm: Algorithm) -> None:
    """Makes the Algorithm's pipelines merge their connectors' states by name, not by position.

    RLlib hands the nth state to the nth connector, though most have no state. A filter that follows
    another connector would then stay blank in the main process, and so in each checkpoint and
    evaluation.
    """
    pipelines = [algorithm.env_to_module_connector, algorithm.module_to_env_connector]
    if algorithm.env_runner:
        pipelines += dict(algorithm.env_runner.get_checkpointable_components()).values()
    for pipeline in pipelines:
        if isinstance(pipeline, ConnectorPipelineV2):
            pipeline.merge_states = partial(merged, pipeline)


def merged(pipeline: ConnectorPipelineV2, states: list[State]) -> State:
    """Returns the pipeline's state once it has taken in each runner's."""
    connectors = {type(connector).__name__: connector for connector in pipeline.connectors}
    return {
        name: _merge_connector(connectors[name], [state[name] for state in states])
        for name in states[0]
    }


def _merge_connector(connector: ConnectorV2, states: list[State]) -> State:
    """Returns one connector's merged state.

    It merges a MeanStdFilter itself, since RLlib's refuses images, and agents whose observations
    differ in size.
    """
    if type(connector) is not MeanStdFilter:
        return connector.merge_states(states)
    total = connector.get_state()
    for agent, agent_filter in total.items():
        parts = [RunningStat.from_state(part) for part in agent_filter["running_stats"]]
        for state in states:
            for part, runner_stats in zip(parts, state[agent]["running_stats"], strict=True):
                part.update(RunningStat.from_state(runner_stats))
        agent_filter["running_stats"] = [part.to_state() for part in parts]
    connector.set_state(total)
    return total
