"""Real users' files, against the values that each is known to hold."""

import json
import math

from trainer.conversion.draft import Level
from trainer.conversion.files import convert
from trainer.spec.paths import values_of
from trainer.spec.validation.checking import check


def converted(samples):
    expected = json.loads((samples / "expected.json").read_text())["configs"]
    assert expected.keys() == {path.name for path in (samples / "configs").iterdir()}
    for name, file in expected.items():
        first = file["experiments"][0]
        algorithm = "" if first["algorithm_stated_in_file"] else first["algorithm"]
        found = convert((samples / "configs" / name).read_bytes(), algorithm)
        yield from zip(found, file["experiments"], strict=True)


def test_every_file_converts_to_its_values(samples):
    for found, expected in converted(samples):
        spec = found.spec
        values = {path.rpartition(".")[2]: value for path, value in values_of(spec).items()}
        rates = dict(
            zip(
                ("actor_lr", "critic_lr", "alpha_lr"),
                expected.get("optimization", {}).values(),
                strict=False,
            )
        )
        wanted = (
            expected["values"]
            | rates
            | {key: expected[key] for key in ("name", "algorithm", "env")}
        )
        wanted |= {"lr": expected["lr_schedule"]} if "lr_schedule" in expected else {}
        wanted["policies"] = expected.get("policies")
        assert {key: values.get(key) for key in wanted} == wanted
        grids = [
            each["grid_search"]
            for each in values.values()
            if isinstance(each, dict) and "grid_search" in each
        ]
        assert math.prod(map(len, grids)) == expected["grid_variants"]
        assert spec.get("seeds", 1) == expected["num_samples"]


def test_what_cannot_be_known_is_asked_for(samples):
    for found, expected in converted(samples):
        asked = {note.key for note in found.notes if note.level == Level.ASKED}
        env = str(expected["env"])
        assert ("env" in asked) == (env in ("None", "HalfCheetah-v3") or "<class" in env)
        assert ("multiagent.policy_mapping_fn" in asked) == (len(expected.get("policies", [])) > 1)


def test_those_on_installed_environments_are_valid(samples):
    valid = [
        check(found.spec).problems.errors
        for found, expected in converted(samples)
        if expected["env"] in ("CartPole-v1", "Pendulum-v1")
    ]
    assert valid == [{}] * 5
