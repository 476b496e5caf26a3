"""How far a sweep is. A client polls this, since it costs far less than the leaderboard."""

from collections import Counter
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.runs.models import LIVE, ON_CLUSTER
from rlweb.runs.selectors.runs import progress_of
from rlweb.sweeps import selectors
from rlweb.sweeps.models import Sweep


class SweepProgressSerializer(serializers.Serializer[Any]):
    state = serializers.CharField()
    runs = serializers.DictField(child=serializers.IntegerField(), help_text="Counts by state.")
    percent_done = serializers.FloatField(help_text="Each of its runs has an equal share.")


class SweepProgress(APIView):
    @extend_schema(responses=SweepProgressSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """Its state, and how far its runs are."""
        sweep = selectors.sweep_or_404(request, pk)
        counts = Counter(selectors.runs_in(sweep).values_list("state", flat=True))
        percent = _percent_done(sweep, counts)
        return Response({"state": sweep.state, "runs": dict(counts), "percent_done": percent})


def _percent_done(sweep: Sweep, counts: Counter[str]) -> float:
    if sweep.state == "finished":
        return 100.0
    drawn = sum(sweep.configurations.values_list("seeds", flat=True))
    planned = max(counts.total(), drawn, 1 if sweep.tune else sweep.plan.runs)
    ended = sum(count for state, count in counts.items() if state not in LIVE)
    training = map(progress_of, selectors.runs_in(sweep).filter(state__in=ON_CLUSTER))
    under_way = sum(progress.percent for progress in training if progress)
    return min((100 * ended + under_way) / planned, 100.0)
