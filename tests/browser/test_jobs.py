"""Servers and the other small jobs can be found, and so can the client of a served policy."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from rlweb.runs.models import Job
from tests.accounts import world as worlds

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]
KINDS = ["Evaluation", "Recording", "Export", "Serving"]


def test_a_served_checkpoint_is_on_the_cluster_page_and_on_its_runs(page_of):
    world = worlds.build()
    page = page_of(world.viewer)
    rows = page.locator("#other-jobs tbody tr")
    page.goto("/cluster")
    expect(rows).to_contain_text([*KINDS, "Check"])
    expect(page.get_by_text("Nothing is running.")).to_have_count(0)
    rows.filter(has_text="Serving").get_by_role("link", name=worlds.HUSH).click()
    expect(rows).to_have_count(4)
    expect(rows).to_contain_text(KINDS)
    Job.objects.exclude(pk=world.server.pk).update(state="finished")
    expect(rows).to_have_count(1)
    rows.get_by_role("link", name="Iteration 1").click()
    expect(page.locator(f"#use-{world.server.pk}")).to_contain_text("Serving default_policy")

    outsider = page_of(world.outsider)
    outsider.goto("/cluster")
    expect(outsider.locator("#other-jobs")).to_contain_text("In another project")
    expect(outsider.locator("#other-jobs a")).to_have_count(0)


def test_a_check_that_reserves_a_gpu_is_not_taken_for_anothers_work(signed_in):
    bundles = [{"role": "check", "resources": {"GPU": 1.0}}]
    Job.objects.create(
        kind="check", spec={}, bundles=bundles, strategy="PACK", nodes=["head"], state="running"
    )
    page = signed_in.get("/cluster").text
    assert ("A check" in page, "not rlweb" in page) == (True, False)


@pytest.mark.needs("curl")
def test_the_snippets_client_can_be_fetched_by_a_machine_with_no_rlweb(page_of, tmp_path):
    world = worlds.build()
    page = page_of(world.member)
    page.goto(world.checkpoint.get_absolute_url())
    command = page.locator(".python .download").text_content().split()
    subprocess.run([*command, "--noproxy", "*"], cwd=tmp_path, check=True)
    importing = page.locator(".python pre").text_content().splitlines()[0]
    program = f"{importing}; print(PolicyClient.__module__)"
    # With -S and -E, there is only the standard library and this folder.
    said = subprocess.check_output([sys.executable, "-SE", "-c", program], cwd=tmp_path, text=True)
    assert said == "policy_client\n"


def test_the_clients_of_a_served_checkpoint_keep_updating(page_of):
    world = worlds.build()
    Job.objects.exclude(pk=world.server.pk).update(state="finished")
    page = page_of(world.member)
    page.goto(world.checkpoint.get_absolute_url())
    server = Job.objects.filter(pk=world.server.pk)
    for count in (1, 2):
        server.update(serving=server.get().serving | {"open_episodes": count})
        expect(page.locator(".clients")).to_contain_text(f"Episodes: {count} open")
