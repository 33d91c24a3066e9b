"""A fitted classifier with one thing changed by hand."""

from dataclasses import replace

from ucpof.model.scorer import Rules


def with_policy(fitted, **changes):
    return fitted.with_rules(replace(fitted.rules, policy=replace(fitted.rules.policy, **changes)))


def head_alone(fitted):
    config = fitted.config.updated({"fast_lane.max_loss": "all"})
    return fitted.with_model(config=config).with_rules(Rules(fitted.model.calibration))


def with_encoder(fitted, **changes):
    return fitted.with_model(encoder=replace(fitted.model.encoder, **changes))


def with_data(fitted, **changes):
    return replace(fitted, data=replace(fitted.data, **changes))
