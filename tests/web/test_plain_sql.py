"""The statements that stand in for the ORM give what the ORM gives."""

import math

from django.db import transaction
from django.utils import timezone

from rlweb.episodes.models import Episode
from rlweb.runs.models import PROGRESS, Job, Run
from rlweb.web import plain_sql
from tests.builders import stored_run


def test_an_instance_is_found_as_the_orm_reads_it(db):
    job = stored_run().job
    Job.objects.update(heard_at=timezone.now(), owes_checkpoint=True, layers={"m": {"w": [2]}})
    names = [field.attname for field in Job._meta.concrete_fields]
    expected = Job.objects.values(*names).get()
    for asked in (tuple(reversed(names)), ()):
        with transaction.atomic():
            found = plain_sql.find(Job, "submission_id", job.submission_id, asked, lock=True)
        assert {name: getattr(found, name) for name in names} == expected
        assert found.owes_checkpoint is True
    assert plain_sql.find(Job, "id", job.pk + 1, ()) is None


def test_an_update_stores_only_those_fields_of_that_row(db):
    run, other = stored_run(), stored_run()
    run.name, run.sparkline, run.return_mean, run.is_zero_sum = "new", [None, 1.5], -math.inf, True
    plain_sql.update(run, PROGRESS)
    assert Run.objects.values(*PROGRESS).get(pk=run.pk) == {n: getattr(run, n) for n in PROGRESS}
    assert not Run.objects.filter(name="new").exists()
    assert Run.objects.get(pk=other.pk).sparkline == []


def test_more_rows_than_a_statement_takes_get_their_ids_in_order(db):
    run = stored_run()
    fields = ("run", "job", "number", "iteration", "env_steps", "length", "evaluation", "truncated")
    job, numbers = run.job, range(1000, 0, -1)
    ids = plain_sql.insert(
        Episode, fields, [(run.pk, job.pk, n, 1, 1, 1, False, True) for n in numbers]
    )
    assert dict(Episode.objects.values_list("pk", "number")) == dict(zip(ids, numbers, strict=True))
    assert plain_sql.insert(Episode, fields, []) == []
