"""Checks a run's returns."""

from rlweb.alerts.fixes import Fix, lower_rates, merged, training_changes
from rlweb.alerts.outcomes import Evidence, Outcome
from rlweb.alerts.progress import Progress
from rlweb.web.templatetags.figures import figure
from trainer.spec.opponents import WIN_RATE


def no_better_than_random(progress: Progress) -> Outcome | None:
    history, random = progress.history, progress.random_play
    if not (random and progress.is_known) or progress.collapse:  # Then it once was better.
        return None
    evidence = Evidence.of(progress.score, progress.level, sound_min=progress.random_limit)
    if not progress.is_as_random:
        return Outcome(evidence, is_early=progress.level <= progress.random_limit)
    if not history.has_had_fair_budget:
        return Outcome(evidence, is_early=True)
    return Outcome(
        evidence,
        f"After {history.used['env_steps']:,.0f} env steps the mean return is "
        f"{figure(progress.level)}, and is not rising. Random play gets {figure(random.mean)}, "
        f"with a standard deviation of {figure(random.spread)}.",
        "Watch a replay, to see that actions have an effect and that observations tell what "
        "matters. To rule out the network and the Learner, use Test my setup in the editor.",
    )


def collapsed(progress: Progress) -> Outcome | None:
    if not progress.is_known:
        return None
    history, score, fall = progress.history, progress.score, progress.collapse
    if fall is None:
        return Outcome(Evidence.of(score))
    what = "win rate" if score.metric == WIN_RATE else "mean return"
    text = (
        f"The {what} reached {figure(fall.best)} at iteration {fall.best_at:,}, has fallen to "
        f"{figure(score.values[-1])}, and stays there."
    )
    if history.may_be_steered:
        text += " That is to be expected if your code has made the task harder."
    by_module = (training_changes(module, **lower_rates(module)) for module in history.modules)
    fix = Fix(merged(history, by_module), "best", fall.last_up_at)
    advice = "Take smaller steps, from the best checkpoint if one was kept from before the fall."
    return Outcome(Evidence.of(score, sound_min=fall.threshold), text, advice, fix)
