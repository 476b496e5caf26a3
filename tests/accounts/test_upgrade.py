"""People and projects of a released data folder keep the access that they had."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.releases.test_promises import opened

RELEASE = Path(__file__).parents[1] / "releases" / "0.1.0"
ADD_A_VIEWER_OF_DEFAULT = """
INSERT INTO accounts_user (id, username, password, is_superuser, is_staff, is_active, first_name,
    last_name, email, date_joined) VALUES (9, 'reader', '!', 0, 0, 1, '', '', '', '2026-01-01');
INSERT INTO accounts_membership (user_id, project_id, role)
    SELECT 9, id, 'viewer' FROM accounts_project WHERE is_default;
"""
READER = """
import json
from rlweb.accounts.selectors import roles_of
from rlweb.packages.selectors import usable_in
from rlweb.stack import preparation

preparation.migrate()
User.objects.create_user("newcomer")
Project.objects.create(name="new")
users = User.objects.filter(is_superuser=False)
print(json.dumps([
    {str(user): {str(key): role for key, role in roles_of(user).items()} for user in users},
    {str(project): list(map(str, usable_in(project))) for project in Project.objects.all()},
]))
"""


def test_those_who_had_default_keep_it_and_no_one_else_gets_it(tmp_path):
    rlweb = opened(RELEASE, tmp_path)
    with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3")) as database:
        database.executescript(ADD_A_VIEWER_OF_DEFAULT)
    done = rlweb.command("shell", "-v0", "-c", READER)
    assert done.returncode == 0, done.stderr
    roles, packages = json.loads(done.stdout)
    assert roles == {
        "viewer": {"Default": "member", "lab": "viewer"},
        "reader": {"Default": "viewer"},
        "newcomer": {},
    }
    assert packages == {"Default": ["hooks"], "lab": ["hooks"], "new": []}
