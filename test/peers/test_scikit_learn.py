"""Models that skl2onnx converts, against ONNX Runtime."""

from functools import cache

import numpy as np
import pytest
from models import assert_close, normal, onnxruntime_results

import lowerline

skl2onnx = pytest.importorskip("skl2onnx")

from sklearn import ensemble, linear_model, preprocessing, svm  # noqa: E402
from sklearn.compose import make_column_transformer  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.feature_extraction.text import TfidfVectorizer  # noqa: E402
from sklearn.impute import SimpleImputer  # noqa: E402
from sklearn.neighbors import KNeighborsClassifier  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

X = normal(260, 5)
VALUE = X[:, 0] * X[:, 1] + X[:, 2]
BINARY, NAMED = (VALUE > 0).astype(int), np.array([*"abcd"])[np.digitize(VALUE, [-1, 0, 1])]
GAPS = np.where(normal(260, 5, seed=1) > 1.2, np.nan, X)
MIXED = np.column_stack([X[:, :3], X[:, 3].clip(-1, 1).round()])
TEXTS = np.array([" ".join(f"W{n}" for n in row) for row in (abs(X) * 4).astype(int)], object)
FEW = {"n_estimators": 12, "random_state": 0}

CASES = {
    "forest": (ensemble.RandomForestClassifier(**FEW), X, NAMED),
    "binary forest": (ensemble.ExtraTreesClassifier(**FEW), X, BINARY),
    "regression forest": (ensemble.RandomForestRegressor(**FEW), X, X[:, :2]),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), X, NAMED),
    "binary boosting": (ensemble.GradientBoostingClassifier(**FEW), X, BINARY),
    "regression boosting": (ensemble.GradientBoostingRegressor(**FEW), X, VALUE),
    "adaboost": (ensemble.AdaBoostClassifier(n_estimators=3, random_state=0), X, NAMED),
    "isolation": (ensemble.IsolationForest(n_estimators=2, random_state=0), X, None),
    "svc": (svm.SVC(probability=True, random_state=0), X, NAMED),
    "binary svc": (svm.SVC(kernel="poly"), X, BINARY),
    "votes": (svm.NuSVC(kernel="sigmoid", nu=0.3), X, NAMED),
    "linear svc": (svm.LinearSVC(), X, BINARY),
    "svr": (svm.SVR(), X, VALUE),
    "one class": (svm.OneClassSVM(), X, None),
    "neighbours": (KNeighborsClassifier(), X, BINARY),
    "pipeline": (
        make_pipeline(
            SimpleImputer(),
            preprocessing.StandardScaler(),
            PCA(3),
            preprocessing.Normalizer(),
            linear_model.LogisticRegression(),
        ),
        GAPS,
        NAMED,
    ),
    "columns": (
        make_pipeline(
            make_column_transformer(
                (preprocessing.RobustScaler(), [0, 1, 2]), (preprocessing.OneHotEncoder(), [3])
            ),
            linear_model.Ridge(),
        ),
        MIXED,
        VALUE,
    ),
    "text": (
        make_pipeline(
            TfidfVectorizer(ngram_range=(1, 2), lowercase=False), linear_model.LogisticRegression()
        ),
        TEXTS,
        BINARY,
    ),
    "leaves": (ensemble.RandomForestClassifier(2, max_depth=3, random_state=0), X, NAMED),
    "characters": (TfidfVectorizer(analyzer="char", lowercase=False), TEXTS + "\n", None),
}
OPTIONS = {"leaves": {"decision_leaf": True, "decision_path": True, "zipmap": False}}


@cache
def converted(name):
    estimator, x, y = CASES[name]
    estimator.fit(x[:200], None if y is None else y[:200])
    opsets = {"": 21, "ai.onnx.ml": 3}
    model = skl2onnx.to_onnx(estimator, x[:1], target_opset=opsets, options=OPTIONS.get(name))
    return model, {"X": x[200:]}


def plain(result):
    """The probabilities of a list of dicts, and their labels."""
    if not isinstance(result, list):
        return [result]
    return [np.array([list(row.values()) for row in result]), np.array(list(result[0]))]


@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(backend, name):
    model, feeds = converted(name)
    results = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    for result, expected in zip(results, onnxruntime_results(model, feeds), strict=True):
        assert_close(plain(result), plain(expected))
