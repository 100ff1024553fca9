"""Machine code is made kernel by kernel, on other threads, and each kernel only once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from compiling import scheduled
from large_graphs import large_model
from llvmlite import binding
from models import assert_close, normal, onnxruntime_results, parse

import lowerline
from lowerline import cache
from lowerline.native import generator
from lowerline.native.emit import llvm
from lowerline.native.generator import CodeGenerator
from lowerline.native.runtime import jit, objects
from lowerline.native.runtime.program import Program
from lowerline.support.target import find_target

X = normal(5, 24)


def layer(seed=0):
    graph = "g (float[5,24] x) => (y) { p = MatMul(x, w)\n y = Softmax(p) }"
    return parse(graph, w=normal(24, 24) + seed)


def check(model, source=None, **options):
    results = lowerline.InferenceSession(source or model, **options).run(None, {"x": X})
    assert_close(results, onnxruntime_results(model, {"x": X}))


def llvm_threads():
    return [x for x in threading.enumerate() if x.name.startswith("lowerline-llvm")]


@pytest.fixture
def texts(monkeypatch):
    """What LLVM is given. The process starts with no recent code."""
    jit.library_code()
    texts, compile = [], objects.compile_object
    monkeypatch.setattr(generator, "_recent", generator._MemoryCache())
    monkeypatch.setattr(objects, "compile_object", lambda *x: texts.append(x[0]) or compile(*x))
    return texts


def test_a_model_with_other_weights_needs_no_new_code(texts):
    check(layer())
    count = len(texts)
    check(layer(1))
    assert len(texts) == count > 0 and not llvm_threads()


def test_recent_code_is_bounded(texts, monkeypatch):
    monkeypatch.setattr(generator, "_MOST_RECENT_BYTES", 100)
    check(layer())
    count = len(texts)
    check(layer())
    assert len(texts) == 2 * count


@pytest.mark.parametrize("harm", [None, "damaged", "writable"])
def test_kernels_outlast_the_process_in_the_cache(texts, monkeypatch, tmp_path, harm):
    for seed in range(2):
        texts.clear()
        monkeypatch.setattr(generator, "_recent", generator._MemoryCache())
        onnx.save(layer(seed), tmp_path / "model.onnx")
        check(layer(seed), tmp_path / "model.onnx", cache=str(tmp_path / "cache"))
        for entry in tmp_path.glob("cache/*-kernel"):
            if harm == "damaged":
                entry.write_bytes(entry.read_bytes()[:-1] + b"?")
            elif harm == "writable":
                entry.chmod(0o666)
    assert bool(texts) == bool(harm)


def test_kernels_have_a_limit_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_ENTRIES", 1)
    monkeypatch.setattr(cache, "_MOST_KERNELS", 3)
    cache.store(tmp_path, "model", None)
    cache.KernelCache(tmp_path).store(dict.fromkeys("abcde", b"code"))
    assert cache.load(tmp_path, "model") and len(list(tmp_path.glob("*-kernel"))) == 3


def test_kernels_that_are_added_or_reused_need_no_body(texts):
    for is_known in (False, True):
        module = scheduled(layer(), "host")
        with CodeGenerator(find_target()) as code:
            for number, kernel in enumerate(llvm.launched(module)):
                assert code.reuse(kernel.sym_name.data, f"key {number}") == is_known
                if not is_known:
                    code.add(kernel, f"key {number}")
                kernel.body.detach_block(0)
            image = code.finish(module)
        assert_close(Program(image, 1)([X]), onnxruntime_results(layer(), {"x": X}))
    with CodeGenerator(find_target("sse")) as code:
        assert not code.reuse("kernel", "key 0")


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_no_thread_outlives_a_compile_that_fails(texts, monkeypatch, error):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch, pytest.raises((error, lowerline.Error)):
        patch.setattr(llvm, "translate_main", fail)
        check(layer())
    assert not llvm_threads()
    check(layer())


def test_it_needs_no_thread(texts, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    check(layer(), threads=1)


def test_a_long_main_without_loops(monkeypatch):
    monkeypatch.setattr(generator, "_LONG_MAIN", 0)
    model, feeds = large_model("ports", 9)
    results = lowerline.InferenceSession(model).run(None, feeds)
    assert_close(results, onnxruntime_results(model, feeds))


def test_faulty_text_is_an_exception():
    for text in ("nonsense", "define i64 @f() {\n %x = add i64 %x, 1\n ret i64 %x\n}"):
        with pytest.raises(RuntimeError, match="LLVM: "):
            objects.compile_object(text, find_target().triple)


def test_other_users_of_llvmlite_keep_its_scheduler():
    host = find_target()
    text = llvm.translate(scheduled(layer(), "host"), host).text
    ours = objects.compile_object(text, host.triple)

    def theirs():
        with objects.target_machine(host.triple, 2) as machine:
            return machine.emit_object(binding.parse_assembly(text))

    alone = theirs()
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(objects.compile_object, text, host.triple) for _ in range(6)]
        assert theirs() == theirs() == alone != ours
    assert all(future.result() == ours for future in futures)


def test_the_names_of_kernels_show_in_llvm_text():
    module = scheduled(layer(), "host")
    text = llvm.translate(module, find_target()).text
    assert all(f"@kernel.{x.sym_name.data}(" in text for x in llvm.launched(module))
