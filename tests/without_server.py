"""A pytest plugin that runs trainer's tests on a Python that has only what a cluster's node has.

Those tests share files with the server's. So any name of the server can be imported, and a test is
skipped at the moment that it calls one.
"""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

ABSENT = ("django", "playwright", "rlweb")
REAL = ("rlweb", "rlweb.stack", "rlweb.stack.ray_head")
"""They hold the settings under which a test starts Ray."""
OF_NEWER_PACKAGES = (
    # Ray 2.60 has no help text for one setting.
    "test_every_live_setting_has_help_and_takes_its_own_default[BC]",
    "test_every_live_setting_has_help_and_takes_its_own_default[MARWIL]",
    "test_every_live_setting_has_help_and_takes_its_own_default[CQL]",
    "test_every_live_setting_has_help_and_takes_its_own_default[IQL]",
    # Its Learner fails on a batch that has no step of a trained module.
    "test_with_a_mapping_function_it_plays_until_a_trained_module_turns_up",
    "test_a_run_in_which_nothing_learns_still_plays",
    # The last mpe2 for Python 3.10 has none of these ids.
    "test_a_preset_is_valid_and_fits_two_cpus[ppo-speaker-listener]",
    "test_a_preset_is_valid_and_fits_two_cpus[ppo-tag]",
    "test_a_preset_is_valid_and_fits_two_cpus[mappo-speaker-listener]",
    "pettingzoo:mpe/",
)


class AbsentName(type):
    def __getattr__(cls, name):
        return absent(name)

    def __call__(cls, *_, **__):
        pytest.skip(f"It calls {cls.__name__}, which only the server has.")


def absent(name):
    """Returns a class of exception, so that `pytest.raises` takes it too."""
    if name.startswith("_") or name == "pytestmark":
        raise AttributeError(name)
    return AbsentName(name, (Exception,), {})


class AbsentModules(MetaPathFinder, Loader):
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in ABSENT and name not in REAL:
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module):
        module.__getattr__ = absent
        if module.__name__ == "django.core.cache":
            module.cache = {}  # It is cleared before each test.


sys.meta_path.insert(0, AbsentModules())


def pytest_configure(config):
    config.addinivalue_line("markers", "django_db: of the server, and skipped here")


def pytest_collection_modifyitems(items):
    for item in items:
        if "db" in item.fixturenames or item.get_closest_marker("django_db"):
            item.add_marker(pytest.mark.skip("It needs the server's database."))
        elif any(part in item.name for part in OF_NEWER_PACKAGES):
            item.add_marker(pytest.mark.skip("It needs a release that Python 3.10 has none of."))


@pytest.fixture
def settings(tmp_path):
    return SimpleNamespace(DATA_DIR=tmp_path)
