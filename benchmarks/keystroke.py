"""Checking and planning again after a keystroke, beside rendering the editor page."""

import time
from statistics import median
from typing import Any

import requests

from benchmarks.harness import running_rlweb
from tests.forms import sent_by

CASES = {
    "a learning rate": ("ppo-cartpole", "training.lr", "0.00{}"),
    "a layer size": ("ppo-cartpole", "rl_module.model_config.fcnet_hiddens", "64, {}"),
    "too many runners, so a fix is sought": ("ppo-cartpole", "env_runners.num_env_runners", "1{}"),
    "an env_config value, so the environment is built": (
        "ppo-cartpole",
        "environment.env_config",
        "max_episode_steps: {}",
    ),
    "a multi-agent rate": ("ppo-tag", "training.lr", "0.00{}"),
}
KEYSTROKES = 30


def milliseconds(call: Any, *arguments: Any) -> float:
    began = time.perf_counter()
    call(*arguments).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    with running_rlweb() as rlweb, requests.Session() as browser:
        browser.trust_env = False
        browser.get(rlweb.link)
        for title, (slug, path, text) in CASES.items():
            page = f"{rlweb.url}/runs/new/edit?preset={slug}"
            typed, checks, renders = sent_by(browser.get(page).text), [], []
            for number in range(1, KEYSTROKES + 1):
                typed[path] = text.format(number)
                checks.append(milliseconds(browser.post, f"{rlweb.url}/runs/new/plan", typed))
                renders.append(milliseconds(browser.get, page))
            check, render = median(checks), median(renders)
            print(f"{title}: ratio {check / render:.2f}, {check:.0f} ms against {render:.0f} ms")


if __name__ == "__main__":
    main()
