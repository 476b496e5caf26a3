"""The example notebook, as it is, on a real installation that no variable names."""

import base64
import io

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from PIL import Image

from tests.installation import ROOT

NOTEBOOK = ROOT / "examples/sweep-to-figure.ipynb"


@pytest.mark.stress
def test_the_notebook_goes_from_a_sweep_to_a_figure(rlweb, tmp_path):
    notebook = nbformat.read(NOTEBOOK, 4)
    environment = rlweb.environment | {"RLWEB_DATA_DIR": str(rlweb.data), "PYTHONPATH": str(ROOT)}
    environment |= {name: str(tmp_path / name) for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path, env=environment)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert "100%|" in printed
    assert "finished: 8 finished" in printed

    pk = rlweb.api("GET", "sweeps").json()["results"][0]["id"]
    best, other = rlweb.api("GET", f"sweeps/{pk}").json()["leaderboard"]
    assert (best["values"], len(best["runs"])) == ({"training.lr": 0.003}, 4)
    ends = pd.read_csv(tmp_path / "learning-rates.csv").groupby("group").last()
    for group, row in (("lr 0.003", best), ("lr 0.0001", other)):
        curves = [pd.DataFrame(rlweb.metrics(run)) for run in row["runs"]]
        end = min(curve.env_steps.max() for curve in curves)
        finals = pd.Series([np.interp(end, one.env_steps, one.return_mean) for one in curves])
        half = 3.182 * finals.sem()  # Student's t, for four seeds.
        assert ends.loc[group, ["low", "centre", "high"]].tolist() == pytest.approx(
            [finals.mean() - half, finals.mean(), finals.mean() + half], abs=0.05
        )
    assert "lr 0.003 is better than lr 0.0001" in str(outputs)

    assert (tmp_path / "learning-rates.pdf").read_bytes().startswith(b"%PDF")
    (drawn,) = [out.data["image/png"] for out in outputs if "image/png" in out.get("data", {})]
    image = Image.open(io.BytesIO(base64.b64decode(drawn))).convert("RGB")
    colours = {colour for _, colour in image.getcolors(2**24)}
    assert {(0, 114, 178), (213, 94, 0)} <= colours

    assert float(printed.rpartition("Return of one greedy episode: ")[2].split()[0]) > 50
    assert list(tmp_path.glob("checkpoints/run-*/rllib_checkpoint.json"))
