from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from rlweb.accounts import account, projects
from rlweb.accounts import views as accounts
from rlweb.checks import api as checks_api
from rlweb.checks import views as checks
from rlweb.comparing import api as comparing_api
from rlweb.comparing import listing, saved
from rlweb.comparing import views as comparing
from rlweb.episodes import api as episodes_api
from rlweb.episodes import pages as episode_pages
from rlweb.episodes import views as episodes
from rlweb.experiments import api as experiments_api
from rlweb.experiments import views as experiments
from rlweb.imports import scripts
from rlweb.imports import views as imports
from rlweb.ingest import api as ingest_api
from rlweb.metrics import api as metrics_api
from rlweb.metrics import views as metrics
from rlweb.packages import api as packages_api
from rlweb.packages import views as packages
from rlweb.policies import api as policies_api
from rlweb.policies import replay_api, replay_views, server_api
from rlweb.policies import views as policies
from rlweb.runs import api as runs_api
from rlweb.runs import checkpoint_api, checkpoint_views, overview
from rlweb.runs import views as runs
from rlweb.stack import usage
from rlweb.stack import views as stack
from rlweb.sweeps import api as sweeps_api
from rlweb.sweeps import views as sweeps
from rlweb.trash import api as trash_api
from rlweb.trash import views as trash
from rlweb.web import session
from rlweb.web.parameters import takes

admin.site.site_header = admin.site.site_title = "rlweb admin"

api = [
    path("schema", takes("format")(SpectacularAPIView.as_view()), name="schema"),
    path("docs", takes("script")(SpectacularSwaggerSplitView.as_view()), name="api-docs"),
    path("runs", runs_api.RunList.as_view()),
    path("runs/<int:pk>", runs_api.RunDetail.as_view()),
    path("runs/<int:pk>/stop", runs_api.RunStop.as_view()),
    path("runs/<int:pk>/resume", runs_api.RunResume.as_view()),
    path("deleted-runs", trash_api.DeletedRunList.as_view()),
    path("deleted-runs/<int:pk>", trash_api.DeletedRunDetail.as_view()),
    path("deleted-runs/<int:pk>/restore", trash_api.DeletedRunRestore.as_view()),
    path("runs/<int:pk>/fork", runs_api.RunFork.as_view()),
    path("runs/<int:pk>/checkpoints", checkpoint_api.CheckpointList.as_view()),
    path("runs/<int:pk>/metrics", metrics_api.Export.as_view(), name="export"),
    path("runs/<int:pk>/episodes", episodes_api.EpisodeList.as_view(), name="episode-export"),
    path("runs/<int:pk>/matchups", episodes_api.MatchupList.as_view()),
    path("runs/<int:pk>/ratings", episodes_api.RatingList.as_view(), name="ratings"),
    path("runs/<int:pk>/pipeline", metrics_api.PipelineView.as_view()),
    path("checkpoints/<int:checkpoint>/servers", server_api.ServerList.as_view()),
    path("servers/<int:pk>", server_api.ServerDetail.as_view()),
    path("servers/<int:pk>/stop", server_api.ServerStop.as_view()),
    path("runs/<int:pk>/returns", episodes_api.ReturnList.as_view()),
    path("runs/<int:pk>/recordings", replay_api.RunRecordingList.as_view()),
    path("episodes/<int:pk>", episodes_api.EpisodeDetail.as_view()),
    path("checkpoints/<int:checkpoint>/recordings", replay_api.RecordingList.as_view()),
    path("recordings/<int:pk>", replay_api.RecordingDetail.as_view()),
    path("replays/<int:pk>/<slug:part>", replay_api.ReplayFile.as_view(), name="replay-file"),
    path("runs/<int:pk>/spec", experiments_api.RunSpec.as_view(), name="run-spec"),
    path("checkpoints/<int:pk>", checkpoint_api.CheckpointDetail.as_view()),
    path(
        "checkpoints/<int:pk>/file", checkpoint_api.CheckpointFile.as_view(), name="checkpoint-file"
    ),
    path("checkpoints/<int:checkpoint>/evaluations", policies_api.EvaluationList.as_view()),
    path("checkpoints/<int:checkpoint>/exports", policies_api.ExportList.as_view()),
    path("evaluations/<int:pk>", policies_api.EvaluationDetail.as_view()),
    path("evaluations/<int:pk>/stop", policies_api.EvaluationStop.as_view()),
    path("exports/<int:pk>", policies_api.ExportDetail.as_view()),
    path("exports/<int:pk>/file", policies_api.ExportFile.as_view(), name="export-file"),
    path(
        "exports/<int:pk>/description",
        policies_api.ExportDescription.as_view(),
        name="export-description",
    ),
    path("metrics", comparing_api.Export.as_view(), name="export-many"),
    path("bands", comparing_api.Bands.as_view(), name="bands"),
    path("verdict", comparing_api.VerdictView.as_view()),
    path("sweeps", sweeps_api.SweepList.as_view()),
    path("sweeps/<int:pk>", sweeps_api.SweepDetail.as_view()),
    path("sweeps/<int:pk>/stop", sweeps_api.SweepStop.as_view()),
    path("sweeps/<int:pk>/seeds", sweeps_api.SweepSeeds.as_view()),
    path("imports", imports.Imports.as_view(), name="api-imports"),
    path("plan", experiments_api.PlanView.as_view()),
    path("convert", experiments_api.ConvertView.as_view()),
    path("presets", experiments_api.PresetList.as_view()),
    path("presets/<int:pk>", experiments_api.PresetDetail.as_view()),
    path("packages", packages_api.PackageList.as_view()),
    path("packages/<str:reference>", packages_api.PackageDetail.as_view(), name="api-package"),
    path("checks", checks_api.CheckList.as_view()),
    path("checks/<int:pk>", checks_api.CheckDetail.as_view()),
    path("projects", projects.ProjectList.as_view()),
    path("cluster", overview.ClusterView.as_view()),
    path("probes", stack.ProbeList.as_view()),
    path("probes/<slug:key>", stack.ProbeDetail.as_view()),
    path("series", metrics_api.SeriesView.as_view(), name="series"),
    path("ingest", ingest_api.Ingest.as_view()),
    path("ingest/register", scripts.Register.as_view()),
    path("ingest/claim", ingest_api.ClaimJob.as_view()),
    path("ingest/checkpoint", ingest_api.StartCheckpoint.as_view()),
]

urlpatterns = [
    path("", listing.run_list, name="runs"),
    path("runs/act", listing.act, name="runs-act"),
    path("runs/deleted", trash.deleted_runs, name="deleted-runs"),
    path("sweeps", sweeps.sweep_list, name="sweeps"),
    path("sweeps/<int:pk>", sweeps.sweep_page, name="sweep"),
    path("sweeps/<int:pk>/stop", sweeps.stop, name="sweep-stop"),
    path("sweeps/<int:pk>/seeds", sweeps.add_seeds, name="sweep-seeds"),
    path("sweeps/<int:pk>/delete", sweeps.delete, name="sweep-delete"),
    path("compare", comparing.compare, name="compare"),
    path("views", saved.save, name="view-save"),
    path("views/<int:pk>/delete", saved.delete, name="view-delete"),
    path("runs/import", imports.upload, name="import"),
    path("runs/new", experiments.choose, name="new-run"),
    path("runs/new/edit", experiments.edit, name="editor"),
    path("runs/new/plan", experiments.replan, name="editor-plan"),
    path("runs/<int:pk>", runs.run_page, name="run"),
    path("runs/<int:pk>/status", runs.status, name="run-status"),
    path("runs/<int:pk>/log", runs.log, name="run-log"),
    path("runs/<int:pk>/log.txt", runs.log_download, name="run-log-download"),
    path("runs/<int:pk>/stop", runs.stop, name="run-stop"),
    path("runs/<int:pk>/resume", checkpoint_views.resume, name="run-resume"),
    path("runs/<int:pk>/save", checkpoint_views.save, name="run-save"),
    path("runs/<int:pk>/delete", runs.delete, name="run-delete"),
    path("runs/<int:pk>/charts", metrics.charts, name="run-charts"),
    path("runs/<int:pk>/pipeline", metrics.pipeline, name="run-pipeline"),
    path("runs/<int:pk>/pulse", runs.pulse, name="run-pulse"),
    path("runs/<int:pk>/episodes", episode_pages.explorer, name="explorer"),
    path("runs/<int:pk>/episodes/charts", episode_pages.explorer_charts, name="explorer-charts"),
    path("runs/<int:pk>/episodes/latest", episodes.table, name="run-episodes"),
    path("runs/<int:pk>/matchups", episode_pages.matchups, name="matchups"),
    path("runs/<int:pk>/replays", replay_views.replays, name="run-replays"),
    path("runs/<int:pk>/record", replay_views.record, name="run-record"),
    path("recordings/<int:pk>/delete", replay_views.delete, name="recording-delete"),
    path("episodes/<int:pk>", episode_pages.episode_page, name="episode"),
    path("runs/<int:pk>/episodes/dots", episodes.dots, name="run-dots"),
    path("checkpoints/<int:pk>", policies.checkpoint_page, name="checkpoint"),
    path("checkpoints/<int:pk>/uses", policies.uses, name="checkpoint-uses"),
    path("checkpoints/<int:pk>/pin", checkpoint_views.pin, name="checkpoint-pin"),
    path("checkpoints/<int:pk>/trust", checkpoint_views.trust, name="checkpoint-trust"),
    path("checkpoints/<int:pk>/delete", checkpoint_views.delete, name="checkpoint-delete"),
    path("uses/<int:pk>/clients", policies.clients, name="use-clients"),
    path("uses/<int:pk>/stop", policies.stop, name="use-stop"),
    path("presets/<int:pk>/delete", experiments.delete_preset, name="preset-delete"),
    path("code", packages.package_list, name="packages"),
    path("code/<str:reference>", packages.package_page, name="package"),
    path("code/<str:reference>/zip", packages.download, name="package-download"),
    path("checks", experiments.start_check, name="check-start"),
    path("checks/<int:pk>", checks.panel, name="check"),
    path("checks/<int:pk>/stop", checks.stop, name="check-stop"),
    path("diff", experiments.diff, name="diff"),
    path("runs/<int:pk>/episodes/count", episode_pages.explorer_count, name="explorer-count"),
    path("runs/<int:pk>/jobs", overview.run_jobs, name="run-jobs"),
    path("policy_client.py", policies.policy_client, name="policy-client"),
    path("cluster", overview.cluster_page, name="cluster"),
    path("health", stack.health_page, name="health"),
    path("health/nodes", stack.probe_page, name="probe-start"),
    path("health/nodes/<slug:key>", stack.probe_page, name="probe"),
    path("healthz", stack.healthz),
    path(
        "sign-in",
        takes("next")(LoginView.as_view(template_name="accounts/sign_in.html")),
        name="sign-in",
    ),
    path("sign-in/<str:key>", accounts.sign_in_by_link, name="sign-in-link"),
    path("invitation/<uidb64>/<token>", accounts.Invitation.as_view(), name="invitation"),
    path("account", account.account, name="account"),
    path("account/tokens/<int:pk>/revoke", account.revoke, name="token-revoke"),
    path("projects", projects.project_list, name="projects"),
    path("projects/<int:pk>", projects.project_page, name="project"),
    path("session", session.state, name="session"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("api/v1/", include(api)),
    path("admin/login/", accounts.admin_sign_in),
    # The admin panel's own form would leave the user's tokens alive.
    path(
        "admin/password_change/",
        admin.site.admin_view(RedirectView.as_view(pattern_name="account")),
    ),
    path("admin/disk/", admin.site.admin_view(usage.disk_page), name="disk"),
    path("admin/", admin.site.urls),
]

handler400 = "rlweb.web.errors.bad_request"
handler404 = "rlweb.web.errors.not_found"
