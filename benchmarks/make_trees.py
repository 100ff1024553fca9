"""Write tree ensembles as LightGBM, XGBoost, CatBoost and scikit-learn export them, with inputs.

pip install lightgbm xgboost-cpu catboost onnxmltools skl2onnx
python benchmarks/make_trees.py
python benchmarks/compare.py --zoo ~/.cache/lowerline-trees -e native,onnxruntime
"""

import sys
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from common import save_inputs
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, tree

BATCHES = 1, 10_000
QUIET = {"verbose": -1, "n_jobs": 1}
RANDOM = np.random.default_rng(0)


def features(rows, columns, missing=0.0, categories=0, dtype=np.float32):
    x = RANDOM.standard_normal((rows, columns)).astype(dtype)
    if categories:
        x[:, :2] = RANDOM.integers(categories, size=(rows, 2))
    return np.where(RANDOM.random(x.shape) < missing, np.nan, x)


def targets(x, classes):
    x = np.nan_to_num(x)
    y = np.sin(3 * x[:, :8]).sum(1) + x[:, 8] * x[:, 9] + RANDOM.standard_normal(len(x)) / 4
    return np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


def export(model, x, path):
    types = [("x", FloatTensorType([None, x.shape[1]]))]
    match type(model).__module__.partition(".")[0]:
        case "lightgbm":
            onnx.save(onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False), path)
        case "xgboost":
            onnx.save(onnxmltools.convert_xgboost(model, initial_types=types), path)
        case "catboost":
            model.save_model(str(path), format="onnx")
        case _:
            options = {"zipmap": False} if hasattr(model, "classes_") else None
            proto = skl2onnx.to_onnx(model, x[:1], options=options)
            # The op gives float32 even for float64 features, where skl2onnx declares those.
            proto.graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
            onnx.save(proto, path)


def write(folder, name, model, rows, columns, classes=0, **kind):
    x, path = features(rows, columns, **kind), folder / f"{name}.onnx"
    options = {"categorical_feature": [0, 1]} if "categories" in kind else {}
    export(model.fit(x, targets(x, classes), **options), x, path)
    given = onnx.load(path).graph.input[0].name
    save_inputs(folder, name, {f"b{n}": {given: features(n, columns, **kind)} for n in BATCHES})


def usual_ensembles(folder):
    model = lightgbm.LGBMRegressor(n_estimators=300, num_leaves=63, **QUIET)
    write(folder, "lightgbm", model, 20_000, 40)
    model = ensemble.RandomForestClassifier(100, max_depth=12, min_samples_leaf=3, random_state=0)
    write(folder, "forest", model, 5000, 20, classes=3)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    usual_ensembles(folder)
    model = lightgbm.LGBMClassifier(n_estimators=50, **QUIET)
    write(folder, "lightgbm_classes", model, 5000, 20, classes=10)
    model = lightgbm.LGBMRegressor(n_estimators=100, num_leaves=15, max_cat_threshold=4, **QUIET)
    write(folder, "lightgbm_categories", model, 5000, 20, categories=12)
    model = xgboost.XGBClassifier(n_estimators=300, max_depth=6, n_jobs=1)
    write(folder, "xgboost_missing", model, 5000, 30, classes=2, missing=0.1)
    model = xgboost.XGBRegressor(n_estimators=3000, max_depth=3, n_jobs=1)
    write(folder, "xgboost_shallow", model, 2000, 20)
    model = catboost.CatBoostRegressor(500, verbose=0, thread_count=1, allow_writing_files=False)
    write(folder, "catboost", model, 2000, 20)
    write(folder, "deep_forest", ensemble.RandomForestRegressor(50, max_features=4), 10_000, 20)
    model = ensemble.ExtraTreesClassifier(40, random_state=0)
    write(folder, "extra_trees_classes", model, 2000, 20, classes=10)
    model = ensemble.GradientBoostingRegressor(max_features=4)
    write(folder, "boosting_float64", model, 2000, 20, dtype=np.float64)
    write(folder, "one_tree", tree.DecisionTreeClassifier(), 3000, 200, classes=2)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path.home() / ".cache" / "lowerline-trees")
