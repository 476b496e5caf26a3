from trainer.job.inspection import actor_holding


def test_an_actors_bundle_is_the_one_that_its_resources_come_from():
    held = {
        "bundle_group_0_af": 0.001,
        "CPU_group_af": 1,
        "CPU_group_2_af": 1,
        "bundle_group_af": 0.001,
    }
    actor = actor_holding("learner 1", "node", held)
    assert (actor.bundle, actor.resources) == (2, {"CPU": 1})
