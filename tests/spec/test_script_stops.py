"""A downloaded script stops when the run would."""

import pytest

from tests.builders import RELAY, RELAY_RULES, spec, tiny
from tests.installation import with_own_ray
from tests.spec.test_script import script

RUN = """
import json, ray, runpy
found = {}
for name in ("return", "length", "module"):
    found[name] = runpy.run_path(f"{name}.py", run_name="__main__")["algorithm"].iteration
    ray.shutdown()
print(json.dumps(found))
"""


@pytest.mark.ray
@pytest.mark.full
def test_a_script_stops_on_a_mean_only_once_its_window_is_full(tmp_path):
    """Episodes last 20 to 26 steps, so the twelfth ends in the third iteration of 100."""
    window = {"reporting": {"metrics_num_episodes_for_smoothing": 12}}
    of_module = {"metric": {"name": "module_return_mean/steady", "at_least": -1e9}}
    relay = {"top": {"mapping": RELAY_RULES}, "environment": {"env_config": {"length": 20}}}
    specs = {
        "return": tiny(stop={"return": 1}, **window),
        "length": tiny(stop={"metric": {"name": "length_mean", "at_least": 1}}, **window),
        "module": tiny(RELAY, stop=of_module, **relay, **window),
    }
    for name, data in specs.items():
        data["stop"] = data["stop"] | {"iterations": 9}
        (tmp_path / f"{name}.py").write_text(script(data))
    assert with_own_ray(["-c", RUN], cwd=tmp_path) == dict.fromkeys(specs, 3)


def test_each_iteration_of_an_impala_script_samples():
    made = {"__name__": "train"}
    exec(script(spec("IMPALA")), made)
    assert made["config"].min_sample_timesteps_per_iteration == 1
