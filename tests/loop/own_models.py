"""Functions for `--model tests.loop.own_models:NAME`."""

from river import compose, feature_extraction, linear_model, preprocessing, stats, tree

import streamtree


def aggregates(**parameters):
    by_colour = feature_extraction.TargetAgg(by="colour", how=stats.Mean())
    return (compose.Select("x", "y") + by_colour) | streamtree.ITIClassifier(**parameters)


def logistic():
    return (
        compose.Select("x", "y")
        | preprocessing.StandardScaler()
        | linear_model.LogisticRegression()
    )


def linear():
    return compose.Select("x", "y") | linear_model.LinearRegression()


def hoeffding():
    return tree.HoeffdingTreeClassifier(grace_period=20, nominal_attributes=["colour"])


def ours():
    return streamtree.ITIClassifier(max_depth=2)


def with_lambda():
    return compose.FuncTransformer(lambda x: x) | hoeffding()


def no_model():
    return preprocessing.StandardScaler()


def broken():
    raise ValueError("no such luck")
