"""What a central critic needs of a spec."""

from gymnasium.spaces import Box

from trainer.envs.agents import Agent
from trainer.spec.fields.catalog import MODEL
from trainer.spec.model import Spec
from trainer.spec.observations import CENTRAL_CRITIC, FLATTEN, is_flattened, without_masks
from trainer.spec.problems import Changes, Problems
from trainer.spec.validation.agents import has_several

_SHARES_LAYERS = f"{MODEL}.vf_share_layers"


def check_central_critic(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    if not spec.get(CENTRAL_CRITIC):
        return

    def refuse(message: str, fix: Changes | None = None) -> None:
        problems.error(CENTRAL_CRITIC, message, fix or {CENTRAL_CRITIC: None})

    if spec.algorithm != "PPO":
        refuse(f"Only PPO has a central critic, and this is {spec.algorithm}.")
    elif not has_several(spec, agents) and (agents or not spec.recipe.runs_own_code):
        refuse(f"{spec.env} has one agent, whose critic sees all that there is.")
    elif spec.code.has_own_network:
        refuse("It is a network of rlweb's, which would take the place of the one in your code.")
    elif spec.is_on(_SHARES_LAYERS):
        message = "With vf_share_layers, the critic would have the actor's layers and inputs."
        refuse(message, {_SHARES_LAYERS: None} if spec.get(_SHARES_LAYERS) else None)
    elif not spec.code.named("connectors"):
        for agent in without_masks(spec, agents):
            space = agent.observation_space
            if not (
                is_flattened(spec, agent) or (isinstance(space, Box) and len(space.shape) == 1)
            ):
                refuse(f"It takes vectors, and {agent.name} observes {space}.", {FLATTEN: True})
                return
