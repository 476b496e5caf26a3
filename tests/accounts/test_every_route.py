"""Each route, by each method, as each kind of caller."""

import re

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from rlweb.accounts.models import Action
from rlweb.runs.selectors.endpoints import key_of
from tests.accounts import world as worlds
from tests.accounts.world import HUSH, JOB_TOKEN
from tests.builders import report
from trainer.report import events

NOTHING, SIGN_IN, REFUSED, HIDDEN, SERVED = (
    "no such method",
    "sign in",
    "refused",
    "hidden",
    "served",
)
CALLERS = ("anonymous", "outsider", "viewer", "member", "read-only token", "job token")
RULES = {
    # For each of the callers above, in that order.
    "open": (SERVED, SERVED, SERVED, SERVED, SERVED, SERVED),
    "look": (SIGN_IN, SERVED, SERVED, SERVED, SERVED, SIGN_IN),
    "make": (SIGN_IN, REFUSED, REFUSED, SERVED, REFUSED, SIGN_IN),
    "draft": (SIGN_IN, REFUSED, SERVED, SERVED, SERVED, SIGN_IN),
    "mine": (SIGN_IN, SERVED, SERVED, SERVED, REFUSED, SIGN_IN),
    "read": (SIGN_IN, HIDDEN, SERVED, SERVED, SERVED, SIGN_IN),
    "change": (SIGN_IN, HIDDEN, REFUSED, SERVED, REFUSED, SIGN_IN),
    "own": (SIGN_IN, HIDDEN, REFUSED, REFUSED, REFUSED, SIGN_IN),
    "private": (SIGN_IN, HIDDEN, HIDDEN, SERVED, REFUSED, SIGN_IN),
    "job": (SIGN_IN, SIGN_IN, SIGN_IN, SIGN_IN, SIGN_IN, SERVED),
    "staff": (SIGN_IN, REFUSED, REFUSED, REFUSED, REFUSED, SIGN_IN),
}
ROUTES = """
open    GET       healthz  session  sign-in/<key>  invitation/<uidb64>/<token>
open    GET,POST  sign-in
open    POST      sign-out  invitation/<uidb64>/<token>  api/v1/ingest/claim
look    GET       .  sweeps  compare  runs/import  runs/new  code  diff  cluster  health  projects
look    GET       health/nodes  health/nodes/<key>  account  runs/new/edit
look    POST      health/nodes/<key>  account  api/v1/convert
mine    POST      health/nodes  api/v1/probes  api/v1/ingest/register
draft   GET       api/v1/layout
make    PUT       api/v1/layout
draft   POST      runs/new/plan  api/v1/plan  runs/new/edit
make    POST      runs/import  views  code  checks  setup-tests  runs/act
make    POST      api/v1/runs  api/v1/sweeps  api/v1/presets  api/v1/checks  api/v1/imports
make    POST      api/v1/setup-tests
make    POST      api/v1/packages/<reference>
private POST      account/tokens/<pk>/revoke
read    GET       runs/<pk>  runs/<pk>/status  runs/<pk>/log  runs/<pk>/log.txt  runs/<pk>/resume
read    GET       runs/<pk>/change  runs/<pk>/checkpoints  runs/<pk>/config  runs/<pk>/log/lines
read    GET       runs/<pk>/charts  runs/<pk>/pipeline  runs/<pk>/pulse  runs/<pk>/episodes
read    GET       runs/<pk>/episodes/charts  runs/<pk>/episodes/dots
read    GET       runs/<pk>/matchups  runs/<pk>/replays  episodes/<pk>  sweeps/<pk>  checks/<pk>
read    GET       checkpoints/<pk>  checkpoints/<pk>/uses  uses/<pk>/clients  projects/<pk>
read    GET       code/<reference>  code/<reference>/zip
change  POST      runs/<pk>  runs/<pk>/stop  runs/<pk>/resume  runs/<pk>/save  runs/<pk>/delete
change  POST      runs/<pk>/change
change  POST      runs/<pk>/record  recordings/<pk>/delete  views/<pk>/delete  presets/<pk>/delete
change  POST      checkpoints/<pk>  checkpoints/<pk>/pin  checkpoints/<pk>/delete  uses/<pk>/stop
change  POST      sweeps/<pk>/stop  sweeps/<pk>/seeds  sweeps/<pk>/delete  checks/<pk>/stop
own     POST      projects/<pk>  checkpoints/<pk>/trust
staff   POST      api/v1/plan/command
open    GET       policy_client.py
read    GET       runs/<pk>/episodes/count  runs/<pk>/jobs  api/v1/deleted-runs/<pk>
look    GET       runs/deleted  api/v1/deleted-runs
make    POST      runs/deleted
change  POST      api/v1/deleted-runs/<pk>/restore
change  DELETE    api/v1/deleted-runs/<pk>
read    GET       runs/<pk>/diagnosis  runs/<pk>/findings  api/v1/runs/<pk>/diagnosis
change  POST      runs/<pk>/fix
look    GET       scripts  api/v1/scripts
read    GET       scripts/<pk>  scripts/<pk>/status  scripts/<pk>/log  scripts/<pk>/log.txt
read    GET       scripts/<pk>/again  code/<reference>/run
change  POST      scripts/<pk>/again  scripts/<pk>/stop  scripts/<pk>/delete  code/<reference>/run
change  DELETE    api/v1/scripts/<pk>
make    POST      api/v1/scripts
read    GET       api/v1/scripts/<pk>  api/v1/scripts/<pk>/log
change  POST      api/v1/scripts/<pk>/stop
look    GET       reports  reports/add  api/v1/reports
make    POST      reports/new  reports/add  api/v1/reports
read    GET       reports/<pk>  reports/<pk>/blocks/<block>  reports/<pk>/download
read    GET       frozen-blocks/<pk>/<part>  api/v1/reports/<pk>  api/v1/reports/<pk>/file
read    GET       reports/<pk>/edit
change  POST      reports/<pk>/edit
change  POST      reports/<pk>/preview  reports/<pk>/freeze  reports/<pk>/copy  reports/<pk>/delete
change  POST      api/v1/reports/<pk>/freeze
change  PATCH,DELETE  api/v1/reports/<pk>
mine    POST      api/v1/variables
look    GET       api/v1/settings  api/v1/presets/built-in
read    GET       api/v1/runs/<pk>/log  api/v1/sweeps/<pk>/progress
look    GET       datasets  api/v1/datasets
read    GET       api/v1/datasets/<pk>  api/v1/datasets/<pk>/file  api/v1/dataset-jobs/<pk>
read    GET       api/v1/checkpoints/<checkpoint>/dataset-jobs
change  POST      api/v1/checkpoints/<checkpoint>/dataset-jobs  api/v1/dataset-jobs/<pk>/stop
change  POST      datasets/<pk>/delete
change  DELETE    api/v1/datasets/<pk>
look    GET       compare/media
read    GET       runs/<pk>/media  runs/<pk>/media/panels  api/v1/runs/<pk>/media
read    GET       media-tracks/<pk>/frame  media-tracks/<pk>/history  api/v1/media-items/<pk>
read    GET       api/v1/runs/<pk>/media/refusals
job     POST      api/v1/ingest/algorithm  api/v1/ingest/experiment  api/v1/ingest/outputs
read    GET       runs/<pk>/files  api/v1/runs/<pk>/files  api/v1/runs/<pk>/files.zip
read    GET       scripts/<pk>/files  api/v1/scripts/<pk>/files  api/v1/scripts/<pk>/files.zip
read    GET       api/v1/files/<pk>
job     POST      api/v1/ingest  api/v1/ingest/checkpoint  api/v1/ingest/part  api/v1/ingest/file
look    GET       api/v1/schema  api/v1/docs  api/v1/runs  api/v1/sweeps  api/v1/presets
look    GET       api/v1/packages  api/v1/projects  api/v1/cluster  api/v1/probes/<key>
look    GET       api/v1/metrics  api/v1/bands  api/v1/verdict  api/v1/series
read    GET       api/v1/runs/<pk>  api/v1/runs/<pk>/checkpoints  api/v1/runs/<pk>/metrics
read    GET       api/v1/runs/<pk>/episodes  api/v1/runs/<pk>/matchups  api/v1/runs/<pk>/ratings
read    GET       api/v1/runs/<pk>/returns  api/v1/runs/<pk>/recordings  api/v1/runs/<pk>/spec
read    GET       runs/<pk>/usage  api/v1/runs/<pk>/usage
read    GET       api/v1/runs/<pk>/pipeline  api/v1/episodes/<pk>  api/v1/replays/<pk>/<part>
read    GET       api/v1/checkpoints/<pk>  api/v1/checkpoints/<pk>/file  api/v1/servers/<pk>
read    GET       api/v1/checkpoints/<checkpoint>/servers  api/v1/checkpoints/<checkpoint>/exports
read    GET       api/v1/checkpoints/<checkpoint>/recordings  api/v1/recordings/<pk>
read    GET       api/v1/checkpoints/<checkpoint>/evaluations  api/v1/evaluations/<pk>
read    GET       api/v1/exports/<pk>  api/v1/exports/<pk>/file  api/v1/exports/<pk>/description
read    GET       api/v1/sweeps/<pk>  api/v1/presets/<pk>  api/v1/checks/<pk>
read    GET       api/v1/setup-tests/<pk>
read    GET       api/v1/packages/<reference>
change  POST      api/v1/runs/<pk>/stop  api/v1/runs/<pk>/resume  api/v1/runs/<pk>/fork
change  POST      api/v1/runs/<pk>/checkpoints  api/v1/servers/<pk>/stop
change  POST      api/v1/checkpoints/<checkpoint>/servers  api/v1/checkpoints/<checkpoint>/exports
change  POST      api/v1/checkpoints/<checkpoint>/recordings  api/v1/evaluations/<pk>/stop
change  POST      api/v1/checkpoints/<checkpoint>/evaluations
change  POST      sweeps/<pk>/confirm  api/v1/sweeps/<pk>/confirm
change  POST      api/v1/sweeps/<pk>/stop  api/v1/sweeps/<pk>/seeds
change  PATCH,DELETE  api/v1/runs/<pk>  api/v1/checkpoints/<pk>
change  DELETE    api/v1/recordings/<pk>  api/v1/sweeps/<pk>  api/v1/presets/<pk>
"""
EXPECTED = {
    (route.strip("."), method): rule
    for rule, methods, *routes in map(str.split, ROUTES.strip().splitlines())
    for route in routes
    for method in methods.split(",")
}
REFUSALS_IN_WORDS = (
    "is in no project",
    "Another project has",
    r"There is no run \d+. It may",
    "Not allowed",
    "restored or removed in the meantime",
)
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def every_route(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + re.sub(r"<\w+:", "<", str(each.pattern))
        if isinstance(each, URLResolver):
            yield from every_route(each.url_patterns, route)
        else:
            yield route


@pytest.fixture
def world(two_cpus):
    return worlds.build()


def path_of(route, world):
    """To the project's own thing of that kind."""
    kind = re.search(r"([\w-]+)s/<(pk|checkpoint)>", route)
    names = {"use": "server", "deleted-run": "deleted", "dataset-job": "dataset_job"}
    names["setup-test"] = "setup_test"
    names["frozen-block"] = "frozen_block"
    names |= {"media-track": "media_track", "media-item": "media_item"}
    subject = kind and getattr(world, names.get(kind[1], kind[1]))
    values = {"reference": f"{HUSH}-code", "part": "video"}
    values["block"] = world.frozen_block.key
    route = re.sub(r"\(\?P<app_label>.*?\)", "runs", route)
    route = re.sub(r"\(\?P<.*?\)", "1", route).replace("^", "").replace("$", "")
    return "/" + re.sub(
        r"<(\w+)>",
        lambda m: str(subject.pk if subject and m[1] not in values else values.get(m[1], 1)),
        route,
    )


def clients_of(world):
    found = {name: Client() for name in CALLERS}
    for name in ("outsider", "viewer", "member"):
        found[name].force_login(getattr(world, name))
    found["read-only token"].defaults["HTTP_AUTHORIZATION"] = f"Bearer {world.read_only}"
    found["job token"].defaults["HTTP_AUTHORIZATION"] = f"Bearer {JOB_TOKEN}"
    return found


def ask(client, method, path, rule, world):
    """What came of it, and all that was said. Whatever it changed is undone."""
    form = {"project": world.project.name} if rule in ("make", "draft") else {}
    query = {"run": world.run.pk, "metric": "return_mean"} if path.endswith("series") else form
    cookies = dict(client.cookies)
    with transaction.atomic():
        if method == "POST" and not path.startswith("/api/"):
            if path == "/runs/act":
                form = {"run": world.run.pk, "action": "archive"}
            if path == "/runs/deleted":
                form = {"run": world.deleted.pk}
            reply = client.post(path, form)
        else:
            reply = client.generic(method, path, "{}", "application/json", query_params=query)
        body = b"".join(reply.streaming_content) if reply.streaming else reply.content
        if rule != "open" and reply.status_code == 302 and "sign-out" not in path:
            body += client.get(reply.url, follow=True).content
        transaction.set_rollback(True)
    client.cookies.update(cookies)
    text = body.decode(errors="replace")
    assert reply.status_code < 500 or path == "/healthz", (method, path)
    if reply.status_code == 401 or ("Username</label>" in text and rule != "open"):
        return SIGN_IN, text
    if re.search("|".join(REFUSALS_IN_WORDS), text):
        return REFUSED, text
    if reply.status_code == 404 and not re.search("Only external|starts from no checkpoint", text):
        return HIDDEN, text
    return {403: REFUSED, 405: NOTHING}.get(reply.status_code, SERVED), text


def test_every_route_has_an_expectation_and_every_expectation_a_route():
    ours = {route for route in every_route() if not route.startswith("admin/")}
    assert ours == {route for route, _ in EXPECTED}


def test_each_caller_gets_what_its_role_allows_and_no_word_more(world):
    clients, faults, key = clients_of(world), [], key_of(world.server)
    for route in every_route():
        is_admin, is_rest = route.startswith("admin/"), route.startswith("api/")
        for method in METHODS[:2] if is_admin else METHODS:
            rule = "staff" if is_admin else EXPECTED.get((route, method))
            path = path_of(
                re.sub(r"<.*?>", "1", route) if is_admin and "(" not in route else route, world
            )
            for caller, wanted in zip(CALLERS, RULES[rule or "open"], strict=True):
                if not (rule or caller == "member"):
                    continue
                if "token" in caller and not is_rest:
                    wanted = RULES[rule or "open"][0]
                got, text = ask(clients[caller], method, path, rule, world)
                if got != wanted if rule else got in (SERVED,):
                    faults.append(
                        f"{method} {path} as {caller}: {got}, not {wanted if rule else NOTHING}"
                    )
                told = re.sub(
                    rf"no (project|package) {HUSH}|a package {HUSH}|{re.escape(path)}|next=\S*",
                    "",
                    text,
                )
                if caller in ("anonymous", "outsider", "job token") and HUSH in told:
                    faults.append(f"{method} {path} tells {caller} of the project")
                if caller != "member" and key in text:
                    faults.append(f"{method} {path} gives {caller} a policy's key")
    assert faults == []


def test_a_member_does_see_what_is_kept_from_the_others(world):
    member = clients_of(world)["member"]
    for path in ("/", "/sweeps", "/code", "/runs/new", "/diff", "/cluster", "/api/v1/metrics"):
        assert HUSH in ask(member, "GET", path, "look", world)[1], path
    for path in (f"/checkpoints/{world.checkpoint.pk}", f"/api/v1/servers/{world.server.pk}"):
        assert key_of(world.server) in member.get(path).text


def test_each_launch_stop_and_deletion_is_on_record(world):
    Action.objects.all().delete()
    member, run, sweep = clients_of(world)["member"], world.run.pk, world.sweep.pk
    for job in (world.evaluation, world.recording, world.export, world.server):
        member.post(f"/uses/{job.pk}/stop")
    report(world.run, events.Ended(state="stopped"), job=world.server)
    for path in ("resume", "stop", "delete"):
        member.post(f"/runs/{run}/{path}")
    for path in ("stop", "delete"):
        member.post(f"/sweeps/{sweep}/{path}")
    said = set(map(str, Action.objects.filter(project=world.project.name)))
    assert said >= {
        *(f"member {verb} run {run}, {HUSH}" for verb in ("resumed", "stopped", "deleted")),
        *(f"member {verb} sweep {sweep}, {HUSH}" for verb in ("stopped", "deleted")),
        f"member stopped serve job {world.server.pk} of run {run}, {HUSH}",
    }
