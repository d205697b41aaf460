"""The numeric ops of ai.onnx.ml."""

import numpy as np
import pytest
from binding import Program, RabbetError
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from oracle import check_model, floats, op_model

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
X = floats(70, 4)
STEPS = np.where(floats(70, 4, seed=1) > 1.2, np.nan, np.round(X)).astype(np.float32)


def ml_model(op, *operands, version=3, **keywords):
    model, feeds = op_model(op, *operands, domain="ai.onnx.ml", **keywords)
    model.opset_import[1].version = version
    return model, feeds


def check_ml(op, *operands, **keywords):
    check_model(*ml_model(op, *operands, **keywords))


def numbers(count, seed=0):
    return floats(count, seed=seed).tolist()


def forest(prefix, targets, trees=5, positive=False):
    """Full trees of depth three, whose thresholds are often equal to the features in STEPS."""
    generator = np.random.default_rng(0)
    nodes = [(tree, node) for tree in range(trees) for node in range(15)]
    votes = [(tree, node, target) for tree, node in nodes if node >= 7 for target in targets]
    weights = generator.standard_normal(len(votes))
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_modes": [MODES[(tree + node) % 6] if node < 7 else "LEAF" for tree, node in nodes],
        "nodes_featureids": generator.integers(4, size=len(nodes)).tolist(),
        "nodes_values": generator.integers(-1, 2, size=len(nodes)).astype(float).tolist(),
        "nodes_truenodeids": [2 * node + 1 if node < 7 else 0 for _, node in nodes],
        "nodes_falsenodeids": [2 * node + 2 if node < 7 else 0 for _, node in nodes],
        "nodes_missing_value_tracks_true": generator.integers(2, size=len(nodes)).tolist(),
        f"{prefix}_treeids": [vote[0] for vote in votes],
        f"{prefix}_nodeids": [vote[1] for vote in votes],
        f"{prefix}_ids": [vote[2] for vote in votes],
        f"{prefix}_weights": (np.abs(weights) / 8 if positive else weights).tolist(),
    }


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_regressor(aggregate, dtype):
    trees = forest("target", [0, 2, 1])
    check_ml(
        "TreeEnsembleRegressor",
        STEPS.astype(dtype),
        n_targets=3,
        base_values=numbers(3),
        aggregate_function=aggregate,
        **trees,
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(transform):
    trees = forest("class", [0, 1, 2])
    check_ml(
        "TreeEnsembleClassifier",
        STEPS,
        outputs=2,
        classlabels_int64s=[7, 3, 5],
        post_transform=transform,
        **trees,
    )


@pytest.mark.parametrize("prior", [{}, {"base_values": [0.3]}])
def test_two_classes_with_one_margin(prior):
    trees = forest("class", [0])
    check_ml(
        "TreeEnsembleClassifier",
        STEPS,
        outputs=2,
        classlabels_int64s=[4, 9],
        post_transform="LOGISTIC",
        **prior,
        **trees,
    )


def test_two_classes_with_one_probability():
    """As a random forest is exported. ONNX Runtime 1.26 takes the probability for a margin."""
    trees = forest("class", [0], positive=True)
    model, feeds = ml_model(
        "TreeEnsembleClassifier", np.round(X), outputs=2, classlabels_int64s=[4, 9], **trees
    )
    labels, scores = ReferenceEvaluator(model).run(None, feeds)
    assert set(labels) == {4, 9}
    check_model(model, feeds, {"y0": labels, "y1": scores})


def test_tree_ensemble_with_sets():
    check_ml(
        "TreeEnsemble",
        STEPS,
        version=5,
        n_targets=2,
        tree_roots=[0, 2],
        nodes_modes=numpy_helper.from_array(np.uint8([6, 0, 6])),
        nodes_featureids=[0, 1, 2],
        nodes_splits=numpy_helper.from_array(np.float32([0, 0.5, 0])),
        nodes_truenodeids=[1, 0, 2],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[3, 1, 0],
        nodes_falseleafs=[1, 1, 1],
        membership_values=numpy_helper.from_array(np.float32([1, -1, np.nan, 0, np.nan])),
        leaf_targetids=[0, 1, 1, 0],
        leaf_weights=numpy_helper.from_array(np.float32([1, 10, 100, 1000])),
    )


def test_trees_that_share_their_nodes_are_not_copied():
    count = 30_000  # a tree begins at each node of one chain, so copies would have 450 million nodes
    model, feeds = ml_model(
        "TreeEnsemble",
        np.float32([[-1]]),
        version=5,
        n_targets=1,
        tree_roots=list(range(count)),
        nodes_modes=numpy_helper.from_array(np.zeros(count, np.uint8)),
        nodes_featureids=[0] * count,
        nodes_splits=numpy_helper.from_array(np.zeros(count, np.float32)),
        nodes_truenodeids=[0] * count,
        nodes_trueleafs=[1] * count,
        nodes_falsenodeids=[*range(1, count), 1],
        nodes_falseleafs=[0] * (count - 1) + [1],
        leaf_targetids=[0, 0],
        leaf_weights=numpy_helper.from_array(np.float32([1, 0])),
    )
    (scores,) = Program(model).run(feeds).values()
    assert scores.tolist() == [[count]]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 99, "no node 99 of tree 0"),
        ("nodes_featureids", 4, "feature 4"),
        ("target_ids", 5, "target 5"),
    ],
)
def test_a_broken_tree_is_refused(column, value, message):
    trees = forest("target", [0, 1])
    trees[column][0] = value
    with pytest.raises(RabbetError, match=message):
        Program(ml_model("TreeEnsembleRegressor", X, n_targets=2, **trees)[0])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(transform):
    weights = {"coefficients": numbers(12), "intercepts": numbers(3), "post_transform": transform}
    check_ml("LinearRegressor", X, targets=3, **weights)
    check_ml("LinearClassifier", X, outputs=2, classlabels_ints=[5, 1, 8], **weights)


def test_a_linear_classifier_with_one_score():
    check_ml(
        "LinearClassifier", X, outputs=2, classlabels_ints=[5, 1], coefficients=numbers(4), intercepts=[0.1]
    )


def test_probit():
    x = np.float32([[0.02, 0.3], [0.7, 0.95]])
    model, feeds = ml_model(
        "LinearRegressor", x, targets=2, coefficients=[1.0, 0, 0, 1], post_transform="PROBIT"
    )
    check_model(model, feeds)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, one_class):
    vectors = {"n_supports": 3, "support_vectors": numbers(12), "coefficients": numbers(3), "rho": [0.2]}
    check_ml(
        "SVMRegressor", X, kernel_type=kernel, kernel_params=[0.3, 0.5, 3], one_class=one_class, **vectors
    )


def test_features():
    whole = np.round(2 * X).astype(np.int64)
    check_ml("Scaler", X, offset=numbers(4), scale=numbers(4, seed=1))
    check_ml("Scaler", whole, offset=[1.0], scale=[0.5])
    for norm in ["MAX", "L1", "L2"]:
        check_ml("Normalizer", np.vstack([X, 0 * X[:1]]), norm=norm)
    check_ml("Binarizer", X, threshold=0.25)
    check_ml("Imputer", STEPS, imputed_value_floats=numbers(4), replaced_value_float=np.nan)
    check_ml("Imputer", whole, imputed_value_int64s=[9], replaced_value_int64=1)
    check_ml("ArrayFeatureExtractor", X, np.array([[3, 0]]))
    check_ml("ArrayFeatureExtractor", X[0], np.array([2]))
    check_ml("FeatureVectorizer", X, X, inputdimensions=[3, 6])
    check_ml("OneHotEncoder", whole, cats_int64s=[2, 0, -1])
    check_ml("LabelEncoder", whole, keys_int64s=[2, 0], values_floats=[0.5, 4], default_float=-3.0)
    check_ml("LabelEncoder", STEPS, version=4, keys_floats=[np.nan, 1], values_int64s=[7, 8])
