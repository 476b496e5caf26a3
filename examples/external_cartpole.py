"""Steps CartPole here, and asks an rlweb run for the actions, until the run goes away.

python examples/external_cartpole.py URL KEY [--evaluate] [--log-random-actions]
"""

import argparse
import itertools

import gymnasium

from trainer.external import PolicyClient, PolicyError


def play(client: PolicyClient, env: gymnasium.Env, *, trains: bool, logs: bool) -> float:
    episode = client.start_episode(training_enabled=trains)
    observation, _ = env.reset()
    total, terminated, truncated = 0.0, False, False
    while not (terminated or truncated):
        if logs:
            action = env.action_space.sample()
            client.log_action(episode, observation, action)
        else:
            action = client.get_action(episode, observation)
        observation, reward, terminated, truncated, _ = env.step(action)
        client.log_returns(episode, float(reward))
        total += float(reward)
    client.end_episode(episode, observation, truncated=not terminated)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description="Play CartPole against a served policy.")
    parser.add_argument("url")
    parser.add_argument("key")
    parser.add_argument("--evaluate", action="store_true", help="do not train on these episodes")
    parser.add_argument("--log-random-actions", action="store_true", help="for DQN to learn from")
    given = parser.parse_args()
    client, env = PolicyClient(given.url, key=given.key), gymnasium.make("CartPole-v1")
    for number in itertools.count(1):
        try:
            total = play(client, env, trains=not given.evaluate, logs=given.log_random_actions)
        except PolicyError as error:
            if error.status not in (404, 410):  # The run was resumed, or the episode expired.
                parser.exit(1, f"{error}\n")
        except ConnectionError as error:
            parser.exit(0, f"{error}\n")
        else:
            print(f"Episode {number}: a return of {total:g}", flush=True)


if __name__ == "__main__":
    main()
