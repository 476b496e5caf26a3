"""The list, filtered and sorted by a setting, with 10,000 runs against 100."""

import os
import random
import tempfile
import time
from statistics import median

PAGE, REPEATS = "/?q=training.lr<0.001&columns=lr&sort=-training.lr", 15


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"RLWEB_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "rlweb.settings"}
        import django

        django.setup()
        from django.db import transaction
        from django.test import Client

        from rlweb.accounts.services import first_administrator
        from rlweb.stack import preparation
        from tests.builders import stored_run
        from tests.installation import preset

        preparation.migrate()
        (client := Client(HTTP_HOST="localhost")).force_login(first_administrator())
        config, rng, found = preset("ppo-cartpole")["config"], random.Random(0), []
        for more in (100, 9900):
            with transaction.atomic():
                for _ in range(more):
                    config["training"]["lr"] = 10 ** rng.uniform(-5, -2)
                    stored_run(state="finished", top={"config": config})
            taken = []
            for _ in range(REPEATS):
                began = time.perf_counter()
                assert client.get(PAGE).text.count("Select run") == 50
                taken.append(time.perf_counter() - began)
            found.append(1000 * median(taken))
    print(
        f"{found[0]:.0f} ms with 100 runs, {found[1]:.0f} ms with 10,000: {found[1] / found[0]:.1f}"
    )


if __name__ == "__main__":
    main()
