from dataclasses import asdict

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.cluster import selectors as cluster
from rlweb.runs.selectors import planning
from rlweb.scheduler.selectors import checkpoint_jobs_and_checks, queue_for


class ClusterView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The nodes, what is held on them (`run` is null for others' work), and the queue.

        `jobs` has the live servers, evaluations, recordings, exports and checks.
        """
        return Response(
            {
                "nodes": [asdict(node) for node in cluster.nodes()],
                "holdings": [asdict(holding) for holding in planning.holdings()],
                "jobs": checkpoint_jobs_and_checks(user_of(request)),
                "queue": queue_for(user_of(request)),
            }
        )
