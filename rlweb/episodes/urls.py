from django.urls import path

from rlweb.episodes import api
from rlweb.episodes.views import explorer, run_panels

pages = [
    path("runs/<int:pk>/episodes", explorer.explorer, name="explorer"),
    path("runs/<int:pk>/episodes/charts", explorer.explorer_charts, name="explorer-charts"),
    path("runs/<int:pk>/matchups", explorer.matchups, name="matchups"),
    path("episodes/<int:pk>", explorer.episode_page, name="episode"),
    path("runs/<int:pk>/episodes/dots", run_panels.dots, name="run-dots"),
    path("runs/<int:pk>/episodes/count", explorer.explorer_count, name="explorer-count"),
]

rest = [
    path("runs/<int:pk>/episodes", api.EpisodeList.as_view(), name="episode-export"),
    path("runs/<int:pk>/matchups", api.MatchupList.as_view()),
    path("runs/<int:pk>/ratings", api.RatingList.as_view(), name="ratings"),
    path("runs/<int:pk>/returns", api.ReturnList.as_view()),
    path("episodes/<int:pk>", api.EpisodeDetail.as_view()),
]
