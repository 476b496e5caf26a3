import csv
import io
import json

import pyarrow.parquet

from tests.builders import iteration, report, spec, stored_run, streamed


def test_a_setting_is_a_number_in_every_export_and_text_is_no_formula(api):
    for name, pay, mixed in (("=1+1", -0.5, -1), ("b", 2, "-2+cmd")):
        data = spec(environment={"env_config": {"pay": pay, "mixed": mixed}})
        report(stored_run(name, top={"config": data["config"]}), iteration(1))
    names = ["name", "config/environment.env_config.pay", "config/environment.env_config.mixed"]

    def cells(rows):
        return [[row[name] for name in names] for row in rows]

    rows = csv.DictReader(io.StringIO(streamed(api.get("/api/v1/metrics"))))
    assert cells(rows) == [["'=1+1", "-0.5", "-1"], ["b", "2", "'-2+cmd"]]
    rows = map(json.loads, streamed(api.get("/api/v1/metrics?format=jsonl")).splitlines())
    assert cells(rows) == [["=1+1", -0.5, -1], ["b", 2, "-2+cmd"]]
    packed = io.BytesIO(api.get("/api/v1/metrics?format=parquet").getvalue())
    rows = pyarrow.parquet.read_table(packed).to_pylist()
    assert cells(rows) == [["=1+1", -0.5, "-1"], ["b", 2, "-2+cmd"]]
