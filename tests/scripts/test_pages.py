"""A script's pages, its form, and what the page of its run says."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.comparing.groups import seeds_of
from rlweb.scripts import typed
from rlweb.scripts.models import Script
from tests.builders import iteration
from tests.forms import sent_by
from tests.markup import condensed
from tests.scripts.builders import (
    FILES,
    VALUES,
    end,
    queued_script,
    run_of,
    running_script,
    tell,
)
from trainer.report import events
from trainer.spec.paths import spec_from

pytestmark = pytest.mark.usefixtures("two_cpus")
FORM = {"package": "mine", "script": "train.py"}


@given(st.lists(st.text().filter(lambda word: "\r\n" not in word and "\\\n" not in word)))
def test_arguments_are_read_back_as_they_were_written(arguments):
    assert typed.read_arguments(shlex.join(arguments)) == arguments


@given(st.none() | st.booleans() | st.integers(-9, 9) | st.text() | st.lists(st.floats(0, 1)))
def test_an_override_is_read_back_as_it_was_written(value):
    values = {"training.lr": value, "rl_module.model_config.use_lstm": True}
    assert typed.read_overrides(typed.write_overrides(spec_from(values))) == values


def test_arguments_may_go_on_over_lines_and_nothing_in_them_is_expanded():
    assert typed.read_arguments("--to \\\r\n $HOME/* '#1 a'") == ["--to", "$HOME/*", "#1 a"]


def test_a_script_that_failed_with_no_run_is_listed_with_its_own_traceback(api, signed_in, admin):
    script = tell(running_script(admin, "<b>"), events.Log(text="loading\n"))
    end(script, "failed", reason="KeyError: 'level'", own_traceback='File "train.py", line 3')
    queued_script(admin)
    assert "KeyError" in signed_in.get("/scripts").text
    page = signed_in.get(f"/scripts/{script.pk}").text
    for shown in ("python train.py &#x27;&lt;b&gt;&#x27;", "line 3", "It built no Algorithm"):
        assert shown in page
    assert signed_in.get(f"/scripts/{script.pk}/log.txt").text == "loading\n"
    failed = api.get("/api/v1/scripts", {"state": "failed"}).json()["results"]
    assert [row["id"] for row in failed] == [script.pk]


def test_a_page_names_the_files_that_the_script_does_not_get(signed_in, admin):
    script = queued_script(admin, files=FILES | {"random.py": "", "trainer.py": ""})
    assert "does not get random.py, which" in signed_in.get(script.get_absolute_url()).text


def test_running_it_again_unchanged_gives_the_same_spec(signed_in, admin):
    first = queued_script(
        admin,
        files=FILES | {"requirements.txt": ""},
        name="train",
        source={"script": "train.py", "args": ["a b", ""], "folder": "tools"},
        code={"package": "mine", "requirements": True},
        config={"training": {"lr": 1e-5}, "environment": {"env_config": {"size": [1, 2]}}},
        checkpoints={"keep_best": 7},
    )
    assert first.command_line == "cd tools && python ../train.py 'a b' ''"
    queued_script(admin, files=FILES | {"new.py": ""})
    address = f"/scripts/{first.pk}/again"
    page = signed_in.get(address).text
    is_checked = 'id="id_requirements" checked' in page
    signed_in.post(address, sent_by(page) | {"requirements": is_checked})
    again = Script.objects.latest("pk")
    assert again != first
    assert again.job.spec == first.job.spec


def test_a_script_that_is_run_again_with_other_arguments_is_named_after_those(signed_in, admin):
    address = f"/scripts/{queued_script(admin, '--level', '3').pk}/again"
    signed_in.post(address, sent_by(signed_in.get(address).text) | {"arguments": "--level 4"})
    assert Script.objects.latest("pk").name == "train.py --level 4"


@pytest.mark.parametrize(
    ("field", "text", "error"),
    [
        ("arguments", "--name 'open", "No closing quotation"),
        ("overrides", "lr=0.1", "Expected SECTION.NAME=VALUE"),
        ("overrides", "training.lr=0.1\ntraining.lr=0.2", "given twice"),
        ("overrides", "training.gama=0.9", "Did you mean gamma?"),
        ("folder", "tool", "has no folder"),
    ],
)
def test_a_refused_launch_says_why_and_keeps_all_that_was_typed(
    signed_in, admin, field, text, error
):
    queued_script(admin)
    sent = FORM | {"script": "a.py", "arguments": "-v", "name": "mine", field: text}
    reply = signed_in.post("/code/mine/run", sent)
    assert (reply.status_code, Script.objects.count()) == (400, 1)
    assert error in reply.text
    kept = sent_by(reply.text)
    assert {name: kept[name][0].strip() for name in sent} == sent


def test_a_runs_page_links_to_its_script_and_shows_what_was_built(api, signed_in, admin):
    script = running_script(admin)
    run = run_of(script, class_name="MyPPO", code={"callbacks.callbacks_class": "hooks.Log"})
    page = condensed(signed_in.get(f"/runs/{run.pk}/config").text)
    for shown in (f'href="/scripts/{script.pk}"', "MyPPO on corridor", "lr: 0.01", "hooks.Log"):
        assert shown in page
    assert "Counted for" in page
    assert "Placed by" not in page
    assert api.get(f"/api/v1/runs/{run.pk}").json()["script"] == script.pk


def test_a_run_has_a_seed_only_if_its_script_set_one(api, signed_in, admin):
    script = running_script(admin)
    seeded = run_of(script, values=VALUES | {"debugging.seed": 0})
    unseeded = [run_of(script), run_of(script)]
    assert "seed 0" in signed_in.get(seeded.get_absolute_url()).text
    assert "seed 0" not in signed_in.get(unseeded[0].get_absolute_url()).text
    assert len(set(seeds_of([seeded, *unseeded]))) == 3
    found = api.get("/api/v1/runs", {"q": "debugging.seed=0"}).json()["results"]
    assert [row["id"] for row in found] == [seeded.pk]


def test_runs_are_found_by_their_script(api, admin):
    script = running_script(admin)
    run, _ = run_of(script), run_of(running_script(admin))
    found = api.get("/api/v1/runs", {"q": f"script={script.pk}"}).json()["results"]
    assert [row["id"] for row in found] == [run.pk]


@pytest.mark.parametrize(
    ("built", "said"),
    [
        ({"is_old_stack": True}, "old API stack"),
        ({"code": {"env_runners.env_runner_cls": "mine.Runner"}}, "mine.Runner, has given no"),
    ],
)
def test_a_runs_page_says_what_cannot_be_tracked(signed_in, admin, built, said):
    run = run_of(running_script(admin), iteration(1), **built)
    assert said in signed_in.get(run.get_absolute_url()).text


def test_a_runs_page_refreshes_when_its_script_prints(signed_in, admin):
    script = running_script(admin)
    address = f"/runs/{run_of(script).pk}/status"
    cursor = {"cursor": signed_in.get(address).context["cursor"]}
    assert signed_in.get(address, cursor).status_code == 204
    tell(script, events.Log(text="more"))
    assert signed_in.get(address, cursor).status_code == 200
