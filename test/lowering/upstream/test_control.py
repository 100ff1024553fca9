"""`scf`, `affine`, `cf` and calls."""

# ruff: noqa: E501  (MLIR has an op on each line)

from random import Random

import numpy as np
import pytest
from models import normal
from programs import check, module_of

import lowerline

X = normal(4, 6)
T, M = "tensor<4x6xf32>", "memref<4x6xf32>"


def test_scf():
    check(
        f"""func.func @main(%x: {T}, %k: index) -> ({T}, index, {T}, i32) {{
          %rows = scf.forall (%i, %j) = (0, 0) to (4, 6) step (1, 3) shared_outs(%out = %x) -> {T} {{
            %a = tensor.extract_slice %x[%i, %j] [1, 3] [1, 1] : {T} to tensor<3xf32>
            %b = arith.mulf %a, %a : tensor<3xf32>
            scf.forall.in_parallel {{
              tensor.parallel_insert_slice %b into %out[%i, %j] [1, 3] [1, 1] : tensor<3xf32> into {T} }} }}
          %steps, %grown = scf.while (%t = %x, %n = %c0) : ({T}, index) -> (index, {T}) {{
            %twice = arith.addf %t, %t : {T}
            %go = arith.cmpi slt, %n, %k : index
            scf.condition(%go) %n, %twice : index, {T}
          }} do {{ ^bb0(%n: index, %t: {T}):
            %next = arith.addi %n, %c1 : index
            scf.yield %t, %next : {T}, index }}
          %zero = arith.constant 0 : i32
          %digits = scf.for %i = %c0 to %c6 step %c1 iter_args(%d = %zero) -> i32 {{
            %digit = scf.index_switch %i -> i32
            case 4 {{ %v = arith.constant 1 : i32 scf.yield %v : i32 }}
            case 0 {{ %v = arith.constant 2 : i32 scf.yield %v : i32 }}
            case 2 {{ %v = arith.constant 3 : i32 scf.yield %v : i32 }}
            default {{ %v = arith.constant 9 : i32 scf.yield %v : i32 }}
            %e = scf.execute_region -> i32 {{
              %ten = arith.constant 10 : i32
              %shifted = arith.muli %d, %ten : i32
              %v = arith.addi %shifted, %digit : i32
              scf.yield %v : i32 }}
            scf.yield %e : i32 }}
          return %rows, %steps, %grown, %digits : {T}, index, {T}, i32 }}""",
        {"x": X, "k": 2},
        *(X * X, 2, 8 * X, 293919),
    )


def test_affine():
    y = X.copy()
    for i in range(4):
        for j in range(max(i, 1), min(i + 4, 6), 2):
            y[i, j] = y[i, (j - 3) % 6] if i + j >= 4 else 0
    check(
        f"""func.func @main(%x: {M}, %n: index) -> (f32, f32, f32, index) {{
          %zero = arith.constant 0.0 : f32
          affine.for %i = 0 to 4 {{
            affine.for %j = max affine_map<(i) -> (i, 1)>(%i) to min affine_map<(i)[n] -> (i + 4, n)>(%i)[%n] step 2 {{
              affine.if affine_set<(i, j) : (i + j - 4 >= 0)>(%i, %j) {{
                %v = affine.load %x[%i, (%j - 3) mod 6] : {M}
                affine.store %v, %x[%i, %j] : {M}
              }} else {{ affine.store %zero, %x[%i, %j] : {M} }} }} }}
          %sum, %most = affine.parallel (%i, %j) = (0, 1) to (4, symbol(%n)) step (1, 2) reduce ("addf", "maximumf") -> (f32, f32) {{
            %v = affine.load %x[%i, %j] : {M}
            affine.yield %v, %v : f32, f32 }}
          %last = affine.for %k = 0 to 24 step 5 iter_args(%t = %zero) -> f32 {{
            %at:2 = affine.delinearize_index %k into (4, 6) : index, index
            %v = memref.load %x[%at#0, %at#1] : {M}
            %s = arith.addf %t, %v : f32
            affine.yield %s : f32 }}
          %place = affine.linearize_index [%c2, %c3] by (4, %n) : index
          return %sum, %most, %last, %place : f32, f32, f32, index }}""",
        {"x": X, "n": 6},
        *(y[:, 1::2].sum(), y[:, 1::2].max(), y.ravel()[::5].sum(), 15),
        updated={"x": y},
    )


def test_calls():
    text = f"""
        func.func private @double(%x: {M}) {{
          linalg.add ins(%x, %x : {M}, {M}) outs(%x : {M})
          return }}
        func.func @corner(%x: {M}) -> f32 {{
          call @double(%x) : ({M}) -> ()
          %v = memref.load %x[%c0, %c0] : {M}
          return %v : f32 }}
        func.func @main(%x: {M}) -> (f32, f32) {{
          %a = call @corner(%x) : ({M}) -> f32
          %b = call @corner(%x) : ({M}) -> f32
          return %a, %b : f32, f32 }}"""
    check(text, {"x": X}, 2 * X[0, 0], 4 * X[0, 0], updated={"x": 4 * X})


def random_branches(rng):
    """A reducible graph, in which a block may use what the blocks that dominate it define."""
    count = rng.randint(2, 9)
    targets = [[k + 1, rng.randint(k + 1, count)][: rng.randint(1, 2)] for k in range(count)]
    dominators = [{0}]
    for k in range(1, count + 1):
        dominators.append(
            {k} | set.intersection(*(dominators[j] for j in range(k) if k in targets[j]))
        )
    for k in range(1, count):
        if rng.random() < 0.5:
            targets[k].append(rng.choice(sorted(dominators[k] - {0})))
    return [*targets, []], [rng.choice(sorted(x)) for x in dominators]


@pytest.mark.parametrize("seed", range(12))
def test_branches(seed):
    targets, used = random_branches(Random(seed))
    lines = ["func.func @main(%x0: index) -> index {"]
    for k, ways in enumerate(targets):
        lines += [f"^b{k}(%x{k}: index):"] * (k > 0)
        lines.append(f"%a{k} = arith.addi %x{k}, %c{k + 1} : index")
        lines.append(f"%b{k} = arith.addi %a{k}, %a{used[k]} : index")
        lines.append(f"%y{k} = arith.remui %b{k}, %c101 : index")
        first, *others = [f"^b{x}(%y{k} : index)" for x in ways] or [None]
        cases = ", ".join([f"default: {first}", *(f"{n}: {x}" for n, x in enumerate(others))])
        lines.append(f"%r{k} = arith.remui %y{k}, %c3 : index")
        lines.append(f"%f{k} = arith.index_cast %r{k} : index to i32")
        lines.append(f"cf.switch %f{k} : i32, [{cases}]" if ways else f"return %y{k} : index }}")

    def expected(x):
        k, defined = 0, {}
        for _ in range(200):
            defined[k] = x + k + 1
            x = (defined[k] + defined[used[k]]) % 101
            if not targets[k]:
                return x
            k = targets[k][x % 3 + 1 if x % 3 + 1 < len(targets[k]) else 0]

    module = module_of("\n".join(lines))
    for backend in ("interp", "native"):
        session = lowerline.InferenceSession(module, backend=backend)
        for x in (x for x in range(12) if expected(x) is not None):
            assert session.run(None, {"x0": x}) == [expected(x)]


def test_branches_that_carry_tensors():
    text = f"""func.func @main(%x: {T}, %limit: f32) -> ({T}, index) {{
          cf.br ^test(%x, %c0 : {T}, index)
        ^test(%t: {T}, %n: index):
          %go = arith.cmpi slt, %n, %c5 : index
          cf.cond_br %go, ^body, ^end
        ^body:
          %twice = arith.addf %t, %t : {T}
          %next = arith.addi %n, %c1 : index
          %v = tensor.extract %twice[%c0, %c0] : {T}
          %is_large = arith.cmpf ogt, %v, %limit : f32
          cf.cond_br %is_large, ^early, ^test(%twice, %next : {T}, index)
        ^early:
          return %twice, %n : {T}, index
        ^end:
          return %x, %n : {T}, index }}"""
    ones = np.ones_like(X)
    check(text, {"x": ones, "limit": np.float32(5)}, 8 * ones, 2)
    check(text, {"x": ones, "limit": np.float32(50)}, ones, 5)
