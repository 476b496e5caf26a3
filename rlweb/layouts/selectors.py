from rlweb.accounts.models import Project
from rlweb.layouts.models import Layout


def layout_of(project: Project) -> Layout:
    """Returns the project's layout. Until one is saved, that is the default, at version 0."""
    default = Layout(project=project, arrangement={"x": "env_steps", "smooth": 0, "panels": []})
    return Layout.objects.filter(project=project).first() or default
