from rlweb.accounts.models import Project, User
from rlweb.comparing.models import SavedView
from rlweb.web.errors import Conflict


def save_view(user: User, project: Project | None, name: str, page: str, query: str) -> None:
    """Saves a view for a project, or with none for the user alone. Raises Conflict."""
    _, is_new = SavedView.objects.get_or_create(
        {"page": page, "query": query},
        name=name,
        project=project,
        owner=None if project else user,
    )
    if not is_new:
        raise Conflict(f"There is a view {name}. Delete it, or take another name.")


def delete_view(view: SavedView) -> None:
    view.delete()
