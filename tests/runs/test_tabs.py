import re

import pytest

from rlweb.runs.selectors import logs
from tests.builders import checkpoint, iteration, report, stored_run, trained_run
from trainer.report import events


def printed(*texts):
    """Each text is a chunk of its own."""
    run = stored_run()
    for text in texts:
        report(run, events.Log(text=text))
    return run


@pytest.fixture
def ask(signed_in):
    return lambda run, **query: signed_in.get(f"/runs/{run.pk}/log/lines", query).json()


def test_every_tab_has_the_same_heading_and_marks_itself(signed_in, two_cpus):
    run = trained_run([1.0])
    tabs = re.search(r'class="run-tabs".*?</nav>', signed_in.get(f"/runs/{run.pk}").text, re.S)[0]
    links = re.findall(r'href="(.*?)"', tabs)
    assert len(links) >= 6
    for link in links:
        page = signed_in.get(link).text
        assert f'<a href="{link}" aria-current="page">' in page
        for part in ('id="state"', 'id="labels"', f"/runs/{run.pk}/resume", "Metrics as CSV"):
            assert page.count(part) == 1, (link, part)


def test_the_pulse_brings_a_tabs_parts_only_when_they_have_changed(signed_in, two_cpus):
    run = trained_run([1.0], ended=None)
    page = signed_in.get(f"/runs/{run.pk}/checkpoints").text
    pulse = re.search(r'hx-get="(\S*pulse\S*)"', page)[1].replace("&amp;", "&")
    assert signed_in.get(pulse).status_code == 204
    report(run, iteration(2))
    assert "hx-swap-oob" not in signed_in.get(pulse).text
    report(run, *checkpoint())
    assert "Iteration 2" in signed_in.get(pulse).text


@pytest.mark.parametrize(
    ("tab", "expected"), [("/runs/{}/log", "/runs/{}/log"), ("/runs/{}/../x", "/runs/{}")]
)
def test_a_form_in_the_heading_leads_back_to_a_tab_of_the_run(signed_in, tab, expected):
    pk = stored_run().pk
    for action in ("", "/stop"):
        reply = signed_in.post(f"/runs/{pk}{action}", {"tab": tab.format(pk)})
        assert reply.url == expected.format(pk)


def test_a_log_is_read_whole_in_stretches_either_way(ask, monkeypatch):
    monkeypatch.setattr(logs, "MAX_CHARACTERS", 10)
    texts = [f"line {number}\n" for number in range(9)]
    run = printed(*texts)
    back, on = [ask(run)], [ask(run, after=0)]
    while back[0]["has_more"]:
        back.insert(0, ask(run, before=back[0]["before"]))
    while on[-1]["has_more"]:
        on.append(ask(run, after=on[-1]["after"]))
    for stretches in (back, on):
        assert (len(stretches), "".join(part["text"] for part in stretches)) == (5, "".join(texts))
    assert ask(run, after=on[-1]["after"])["text"] == ""


def test_a_search_finds_plain_text_in_either_case_and_across_chunks(ask, monkeypatch):
    run = printed("one\nA Value", "Error (x.*)\nthree\n", "x" * 9000 + "valueerror" + "y" * 9000)
    assert ask(run, q="(x.*)") == {"count": 1, "lines": [[2, "A ValueError (x.*)"]]}
    monkeypatch.setattr(logs, "MAX_FOUND", 1)
    found = ask(run, q="VALUEERROR")
    ((number, line),) = found["lines"]
    assert (found["count"], number, "xvalueerrory" in line) == (2, 4, True)
    assert len(line) == logs.MAX_LINE + 2
    monkeypatch.setattr(logs, "LINES_AROUND", 1)
    assert [number for number, _ in ask(run, around=1)["lines"]] == [1, 2]
