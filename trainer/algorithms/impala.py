"""IMPALA: an asynchronous actor-critic that corrects for stale samples with V-trace."""

from trainer.algorithms.adapter import (
    BATCH_SETTINGS,
    COUNT,
    FOR_RLLIBS_TESTS,
    FUSION_NETWORK,
    HEAD_INITIALIZERS,
    LOSS_SETTINGS,
    OLD_STACK,
    Adapter,
    AlwaysOn,
    training,
)

ADAPTER = Adapter(
    name="IMPALA",
    summary="Asynchronous actor-critic, for many env runners.",
    order=3,
    asynchronous=True,
    masks=True,
    logs="pi_loss mean_pi_loss vf_loss mean_vf_loss entropy curr_entropy_coeff",
    first=("lr", *BATCH_SETTINGS, *LOSS_SETTINGS),
    allowed={
        "training.broadcast_interval": COUNT,
        "training.learner_queue_size": COUNT,
        "training.num_gpu_loader_threads": COUNT,
        "training.vtrace": AlwaysOn("RLlib no longer runs without V-trace."),
    },
    help={
        "training.vtrace_clip_rho_threshold": "V-trace's cap on importance weights for values.",
        "training.vtrace_clip_pg_rho_threshold": "The same cap for the policy gradient.",
    },
    start={"learner_queue.policy": "drop_oldest"},
    refused={
        "debugging._env_runners_only": FOR_RLLIBS_TESTS,
        "debugging._skip_learners": FOR_RLLIBS_TESTS,
    },
    ignored=training(
        OLD_STACK,
        """num_multi_gpu_tower_stacks minibatch_buffer_size replay_proportion
        replay_buffer_num_slots learner_queue_timeout opt_type decay momentum epsilon
        _separate_vf_optimizer _lr_vf""",
    ),
    unread=(FUSION_NETWORK, HEAD_INITIALIZERS, "timeout_s_aggregator_manager", "sample_timeout_s"),
    per_module=(
        *("lr", "gamma", *LOSS_SETTINGS),
        *("vtrace_clip_rho_threshold", "vtrace_clip_pg_rho_threshold"),
    ),
    recognised_by=frozenset({"vtrace"}),
)
