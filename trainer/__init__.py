"""All that a cluster node needs to run an rlweb job. No Django, no Celery."""
