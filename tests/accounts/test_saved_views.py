"""A saved view's name and search reach no one who is kept out of its runs."""

import pytest

from rlweb.comparing.models import SavedView
from rlweb.comparing.selectors import views_of
from tests.accounts import world as worlds
from tests.builders import stored_run


@pytest.fixture
def world(two_cpus):
    world = worlds.build()
    SavedView.objects.all().delete()
    return world


def readers_of(world):
    return [name for name in ("outsider", "viewer", "member") if views_of(getattr(world, name))]


@pytest.mark.parametrize(
    ("query", "readers"),
    [
        ("project=hush+project&q=idea", ["viewer", "member"]),
        ("run={private}", ["viewer", "member"]),
        ("run={private}&run={public}", ["member"]),
        ("q=a+secret+idea", ["member"]),
        ("project=Default", ["outsider", "viewer", "member"]),
    ],
)
def test_a_view_goes_to_the_project_of_its_runs_or_stays_private(client, world, query, readers):
    client.force_login(world.member)
    query = query.format(private=world.run.pk, public=stored_run().pk)
    assert "Saved the view" in client.post("/views", {"name": "a", "back": query}, follow=True).text
    assert readers_of(world) == readers


def test_a_view_is_shared_with_the_project_that_is_chosen(client, world):
    client.force_login(world.member)
    client.post("/views", {"name": "a", "back": "q=lr", "project": world.project.name})
    assert readers_of(world) == ["viewer", "member"]


def test_a_viewer_keeps_and_deletes_views_of_their_own(client, world):
    client.force_login(world.viewer)
    client.post("/views", {"name": "a", "back": f"run={world.run.pk}"})
    assert readers_of(world) == ["viewer"]
    delete = f"/views/{SavedView.objects.get().pk}/delete"
    client.force_login(world.owner)
    assert client.post(delete).status_code == 404
    client.force_login(world.viewer)
    assert (client.post(delete).status_code, readers_of(world)) == (302, [])
