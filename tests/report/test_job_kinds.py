import inspect
import pkgutil

import pytest
from pydantic import ValidationError

from trainer.report.calls import Assignment
from trainer.report.job_kinds import JobKind, PlayOptions


@pytest.mark.parametrize("kind", JobKind)
def test_each_kind_names_a_driver_that_takes_an_assignment_and_a_shipper(kind):
    driver = pkgutil.resolve_name(kind.declaration.driver)
    assert list(inspect.signature(driver).parameters) == ["assignment", "shipper"]


def test_a_job_refuses_an_option_that_its_kind_does_not_declare():
    options = {"episodes": 3, "seed": 0, "explore": False, "oponent": "main"}
    assignment = Assignment(
        kind="evaluate", spec={}, seed=0, bundles=[], strategy="PACK", datasets={}, options=options
    )
    with pytest.raises(ValidationError, match="oponent"):
        assignment.options_as(PlayOptions)
