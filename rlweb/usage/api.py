from dataclasses import asdict

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.cluster import selectors as cluster
from rlweb.runs.selectors import planning
from rlweb.runs.selectors.runs import run_or_404
from rlweb.scheduler.selectors import checkpoint_jobs_and_checks, queue_for
from rlweb.usage.selectors import usage_of, use_by_run


class UsageView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, pk: int) -> Response:
        """The shares of the run's time, what each actor uses, and what to change."""
        return Response(usage_of(run_or_404(request, pk)).to_data())


class ClusterView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The nodes, what is held on them (`run` is null for others' work), and the queue.

        `jobs` has the live servers, evaluations, recordings, exports and checks. `use` has what
        the nodes and the runs really use.
        """
        holdings = planning.holdings()
        by_run = use_by_run(holding.run for holding in holdings)
        return Response(
            {
                "nodes": [asdict(node) for node in cluster.nodes()],
                "holdings": [asdict(holding) for holding in holdings],
                "use": {
                    "nodes": [asdict(use) for use in cluster.use_by_node().values()],
                    "runs": [{"run": run, **asdict(use)} for run, use in by_run.items()],
                },
                "jobs": checkpoint_jobs_and_checks(user_of(request)),
                "queue": queue_for(user_of(request)),
            }
        )
