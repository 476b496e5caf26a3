from trainer.job.inspection import actor_holding

GROUP = "af" * 18


def test_an_actors_bundle_is_the_one_that_its_resources_come_from():
    held = {
        f"bundle_group_0_{GROUP}": 0.001,
        f"CPU_group_{GROUP}": 1,
        f"CPU_group_2_{GROUP}": 1,
        f"bundle_group_{GROUP}": 0.001,
    }
    actor = actor_holding("learner 1", "node", held)
    assert (actor.bundle, actor.resources) == (2, {"CPU": 1})
