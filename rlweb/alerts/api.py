from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.alerts import selectors
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.rest import FiniteField


class EvidenceSerializer(serializers.Serializer[Any]):
    metric = serializers.CharField()
    value = FiniteField()
    iteration = serializers.IntegerField()
    sound_min = FiniteField(help_text="Null where the sound range has no such end.")
    sound_max = FiniteField()


class FindingSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    title = serializers.CharField()
    text = serializers.CharField()
    advice = serializers.CharField(allow_blank=True)
    modules = serializers.ListField(
        child=serializers.CharField(), help_text="Those that show it, among several."
    )
    caused_by = serializers.CharField(allow_null=True, help_text="The kind of its likely cause.")
    evidence = EvidenceSerializer(allow_null=True)
    fix = serializers.DictField(allow_null=True, help_text="A body for POST runs/ID/fork.")


class PassedSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(source="kind.name")
    too_early = serializers.BooleanField(source="outcome.is_early")
    evidence = EvidenceSerializer(source="outcome.evidence", allow_null=True)


class DiagnosisSerializer(serializers.Serializer[Any]):
    findings = FindingSerializer(many=True)
    checked = PassedSerializer(
        many=True, help_text="The kinds that were looked for, and not found."
    )
    unchecked = serializers.ListField(
        child=serializers.CharField(), help_text="Those that do not apply, or lack their metrics."
    )


class DiagnosisView(APIView):
    @extend_schema(responses=DiagnosisSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """What is wrong with the run: the likeliest cause first, and consequences after causes."""
        run = run_or_404(request, pk)
        diagnosis = selectors.diagnosis_of(run)
        findings = [
            {
                "kind": check.kind.name,
                "title": check.kind.title,
                "text": check.text,
                "advice": check.outcome.advice,
                "modules": check.modules,
                "caused_by": cause and cause.kind.name,
                "evidence": check.outcome.evidence,
                "fix": selectors.fix_of(run, check),
            }
            for check, cause in diagnosis.findings
        ]
        unchecked = [kind.name for kind in diagnosis.unchecked]
        reply = {"findings": findings, "checked": diagnosis.passed, "unchecked": unchecked}
        return Response(DiagnosisSerializer(reply).data)
