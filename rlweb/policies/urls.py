from django.urls import path

from rlweb.policies.api import datasets, evaluations, replays, servers
from rlweb.policies.views import checkpoint
from rlweb.policies.views import datasets as dataset_pages
from rlweb.policies.views import replays as replay_pages

pages = [
    path("runs/<int:pk>/replays", replay_pages.replays, name="run-replays"),
    path("runs/<int:pk>/record", replay_pages.record, name="run-record"),
    path("recordings/<int:pk>/delete", replay_pages.delete, name="recording-delete"),
    path("checkpoints/<int:pk>", checkpoint.checkpoint_page, name="checkpoint"),
    path("checkpoints/<int:pk>/uses", checkpoint.uses, name="checkpoint-uses"),
    path("uses/<int:pk>/clients", checkpoint.clients, name="use-clients"),
    path("uses/<int:pk>/stop", checkpoint.stop, name="use-stop"),
    path("datasets", dataset_pages.dataset_list, name="datasets"),
    path("datasets/<int:pk>/delete", dataset_pages.delete, name="dataset-delete"),
    path("policy_client.py", checkpoint.policy_client, name="policy-client"),
]

rest = [
    path("checkpoints/<int:checkpoint>/dataset-jobs", datasets.DataSetJobList.as_view()),
    path("dataset-jobs/<int:pk>", datasets.DataSetJobDetail.as_view()),
    path("dataset-jobs/<int:pk>/stop", datasets.DataSetJobStop.as_view()),
    path("datasets", datasets.DataSetList.as_view()),
    path("datasets/<int:pk>", datasets.DataSetDetail.as_view()),
    path("datasets/<int:pk>/file", datasets.DataSetFile.as_view(), name="dataset-file"),
    path("checkpoints/<int:checkpoint>/servers", servers.ServerList.as_view()),
    path("servers/<int:pk>", servers.ServerDetail.as_view()),
    path("servers/<int:pk>/stop", servers.ServerStop.as_view()),
    path("runs/<int:pk>/recordings", replays.RunRecordingList.as_view()),
    path("checkpoints/<int:checkpoint>/recordings", replays.RecordingList.as_view()),
    path("recordings/<int:pk>", replays.RecordingDetail.as_view()),
    path("replays/<int:pk>/<slug:part>", replays.ReplayFile.as_view(), name="replay-file"),
    path("checkpoints/<int:checkpoint>/evaluations", evaluations.EvaluationList.as_view()),
    path("checkpoints/<int:checkpoint>/exports", evaluations.ExportList.as_view()),
    path("evaluations/<int:pk>", evaluations.EvaluationDetail.as_view()),
    path("evaluations/<int:pk>/stop", evaluations.EvaluationStop.as_view()),
    path("exports/<int:pk>", evaluations.ExportDetail.as_view()),
    path("exports/<int:pk>/file", evaluations.ExportFile.as_view(), name="export-file"),
    path(
        "exports/<int:pk>/description",
        evaluations.ExportDescription.as_view(),
        name="export-description",
    ),
]
