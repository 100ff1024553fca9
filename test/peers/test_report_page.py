"""The page of --report, opened from a file in headless Chromium, by mouse and by keyboard."""

import json
import re
import shutil
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from models import normal, parse

from lowerline.tools import opt

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=20_000)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
SMALL, LARGE = (1280, 680), (1920, 1000)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


def resnet50(folder):
    """With its batch normalizations folded, and random weights."""
    lines, weights = [], {}

    def node(name, op, *inputs):
        lines.append(f'"{name}" = {op}({", ".join(map(json.dumps, inputs))})')
        return name

    def conv(place, x, channels, filters, size, stride=1):
        weights[w := f"{place}.weight"] = normal(filters, channels, size, size) / channels
        op = f"Conv<strides = {[stride] * 2}, pads = {[size // 2] * 4}>"
        return node(f"/model/resnet/encoder/{place}/convolution/Conv", op, x, w)

    def relu(x):
        return node(f"{x}/Relu", "Relu", x)

    pool = "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>"
    x, channels = node("pool", pool, relu(conv("stem", "image", 3, 64, 7, 2))), 64
    for stage, count in enumerate([3, 4, 6, 3]):
        for block in range(count):
            place, width = f"stages.{stage}/layers.{block}", 64 << stage
            stride = 2 if stage and not block else 1
            y = relu(conv(f"{place}/layer.0", x, channels, width, 1))
            y = relu(conv(f"{place}/layer.1", y, width, width, 3, stride))
            y = conv(f"{place}/layer.2", y, width, 4 * width, 1)
            x = x if block else conv(f"{place}/shortcut", x, channels, 4 * width, 1, stride)
            x, channels = relu(node(f"{place}/Add", "Add", y, x)), 4 * width
    x = node("flat", "Flatten", node("mean", "GlobalAveragePool", x))
    node("logits", "Gemm", x, "head")
    graph = f"g (float[n, 3, 224, 224] image) => (logits) {{ {' '.join(lines)} }}"
    onnx.save(parse(graph, head=normal(2048, 1000), **weights), path := folder / "resnet50.onnx")
    np.savez(folder / "inputs.npz", image=normal(1, 3, 224, 224))
    return path


def minilm(folder):
    from huggingface_hub import hf_hub_download

    ids = np.arange(1000, 1048)[None]
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    np.savez(folder / "inputs.npz", **feeds)
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def tflite(folder):
    """Inverted residual blocks, as TensorFlow's converter quantizes them."""
    tf = pytest.importorskip("tensorflow")

    def network(image):
        x = tf.nn.relu6(tf.nn.conv2d(image, normal(3, 3, 3, 16), 2, "SAME", name="stem"))
        for k in range(12):
            with tf.name_scope(f"mobilenet/block_{k}"):
                y = tf.nn.conv2d(x, normal(1, 1, 16, 96, seed=k) / 4, 1, "SAME", name="expand")
                y = tf.nn.depthwise_conv2d(tf.nn.relu6(y), normal(3, 3, 96, 1), [1] * 4, "SAME")
                x += tf.nn.conv2d(y, normal(1, 1, 96, 16, seed=k) / 99, 1, "SAME", name="project")
        return {"scores": tf.nn.softmax(tf.reduce_mean(x, [1, 2]) @ normal(16, 10))}

    image = normal(1, 64, 64, 3)
    function = tf.function(network).get_concrete_function(tf.TensorSpec(image.shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[image]]
    (path := folder / "mobilenet.tflite").write_bytes(converter.convert())
    np.savez(folder / "inputs.npz", image=image)
    return path


CASES = {
    resnet50: ("stages.2/layers.3/layer.2 onnx.conv", "1x1024x14x14xf32", "Relu", "pads = [0, 0"),
    minilm: ("layer.4/attention softmax", "1x12x48x48xf32", "MatMul", "axis = "),
    tflite: ("block_7/project tfl.conv", "1x32x32x16xi8", "ADD", "padding = SAME"),
}
"""Words that find a node; its output's type, a node that is fused with it, and an attribute."""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, path, size):
    """The page may load nothing, and complain of nothing."""
    viewport, permissions = (
        dict(zip(("width", "height"), size)),
        ["clipboard-read", "clipboard-write"],
    )
    with browser.new_context(viewport=viewport, permissions=permissions) as context:
        page, problems, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        try:
            yield page
        finally:
            page.screenshot(path=path.with_name(f"{size[0]}.png"))
    assert not problems and requests == [path.as_uri()]


@pytest.mark.parametrize("model", CASES)
def test_a_model(model, browser, tmp_path):
    """One test for each model, so that its report is made once however the tests are shared out."""
    path, report = model(tmp_path), tmp_path / "report.html"
    opt.main([str(path), "--inputs", str(tmp_path / "inputs.npz"), "--report", str(report)])
    with opened(browser, report, SMALL) as page:
        check_the_drawing(page)
        move_the_graph_by_mouse(page)
        read_a_node_by_mouse(page, *CASES[model])
    with opened(browser, report, LARGE) as page:
        move_through_the_graph_by_keyboard(page)
        read_a_node_by_keyboard(page, *CASES[model])


def heading(page):
    return page.inner_text("#details h2")


def lit_box(page):
    return page.locator(".box.lit rect").bounding_box()


def middle(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def is_within(inner, outer):
    ends = [
        (inner[x] - outer[x], inner[n] - outer[n]) for x, n in [("x", "width"), ("y", "height")]
    ]
    return all(start >= 0 and start + excess <= 0 for start, excess in ends)


def is_in_view(page, selector, pane):
    return is_within(page.locator(selector).first.bounding_box(), page.locator(pane).bounding_box())


def check_the_drawing(page):
    crossings = page.evaluate("""() => {
        const boxes = [...document.querySelectorAll(".box rect")].map((x) => x.getBBox());
        const isBehind = ({ x, y }) => boxes.some((b) =>
            x > b.x + 3 && x < b.x + b.width - 3 && y > b.y + 3 && y < b.y + b.height - 3);
        return [...document.querySelectorAll(".edge")].filter((edge) => {
            for (let at = edge.getTotalLength(); at > 0; at -= 8)
                if (isBehind(edge.getPointAtLength(at))) return true;
        }).length;
    }""")
    assert crossings == 0
    rows = [*zip(*(page.locator(f".row .{x}").all_text_contents() for x in ("op", "name")))]
    assert len({*rows}) == len(rows) > 40
    assert page.locator(".row").first.get_attribute("aria-selected") == "true"
    assert is_in_view(page, ".box.lit", "#graph") and page.locator("#overview circle").count() > 9


def move_the_graph_by_mouse(page):
    node, before = heading(page), lit_box(page)
    transform = page.get_attribute("#scene", "transform")
    page.mouse.move(*(start := middle(before)))
    page.mouse.wheel(0, -200)
    expect(page.locator("#scene")).not_to_have_attribute("transform", transform)
    assert lit_box(page)["width"] > 1.5 * before["width"]
    assert middle(lit_box(page)) == pytest.approx(start, abs=2)
    page.mouse.move(start[0], start[1] - 60)
    page.mouse.down()
    page.mouse.move(start[0] + 50, start[1] - 20, steps=3)
    page.mouse.up()
    assert middle(lit_box(page)) == pytest.approx((start[0] + 50, start[1] + 40), abs=2)
    assert heading(page) == node
    page.click("#fit")
    assert is_in_view(page, "#scene", "#graph")
    page.mouse.click(*middle(page.locator("#overview .here").bounding_box()))
    assert is_in_view(page, ".box.lit", "#graph") and lit_box(page)["width"] > 80
    page.click("#graph .expand")
    page.click("#fit")
    label = page.locator(".label", has_text=re.compile("^to ")).first
    target = label.locator("title").text_content().split("\n")
    label.click()
    assert is_in_view(page, ".box.lit", "#graph")
    page.click("#graph .expand")
    assert heading(page).partition(" ")[2] in target


def check_the_details(page, type, attribute):
    details = page.locator("#details")
    expect(details.get_by_label("Outputs")).to_contain_text(type)
    expect(page.locator("#attributes")).to_contain_text(attribute)
    expect(details).to_contain_text(re.compile(r"#ll.schedule<(contraction|attention), lanes"))
    expect(page.locator("#peak")).to_contain_text(re.compile(r"\d% of the \w+ peak"))
    name = page.locator(".kernel a").first.inner_text()
    assert f"@{page.text_content('.group.lit title')}" == name
    assert is_in_view(page, ".box.lit", "#graph")
    return name


def check_the_copy(page):
    expect(page.locator("#matches")).to_contain_text("copied")
    text = page.evaluate("navigator.clipboard.readText()")
    assert "builtin.module" in text and text.endswith("\n}\n")
    assert text.count("{") == text.count("}")
    return text


def read_a_node_by_mouse(page, words, type, fellow, attribute):
    page.fill("#filter", words)
    page.locator(".row:visible").click()
    node, kernel = heading(page), check_the_details(page, type, attribute)
    fused = page.get_by_label("fused").get_by_role("button")
    members = fused.all_inner_texts()
    fused.get_by_text(fellow, exact=True).last.click()
    assert heading(page).startswith(fellow) and fused.all_inner_texts() == members
    assert page.locator(".kernel a").first.inner_text() == kernel
    other = page.locator(".box.fellow:not(.lit)").last
    name = other.locator("title").text_content()
    other.click()
    assert heading(page).endswith(name) and fused.all_inner_texts() == members

    page.locator(".row:visible").click()
    for stage, mark in [("linalg", "linalg."), ("vector", "func.func"), ("llvm", "define")]:
        page.get_by_role("tab", name=stage).click()
        assert mark in "".join(page.locator(".line.lit:visible").all_text_contents())
        assert is_in_view(page, ".line.lit.cursor:visible", "#code")
    page.locator(".kernel a").first.click()
    expect(page.locator("#stage-kernels .cursor")).to_contain_text(f"private {kernel}(")
    pane = page.locator("#stage-kernels")
    assert pane.evaluate("(x) => x.scrollWidth <= x.clientWidth && x.clientWidth / 7.3 > 90")
    page.click("#copy")
    count = check_the_copy(page).count("#ll.schedule<")
    page.fill("#search", "#ll.schedule<")
    expect(page.locator("#matches")).to_contain_text(f" of {count}")
    assert is_in_view(page, "mark.current", "#code")
    page.fill("#search", "")
    page.get_by_role("tab", name="onnx").click()
    page.locator("#stage-onnx .line.lit + .line.owned:not(.lit)").first.click()
    assert heading(page) != node and page.locator("#stage-onnx .cursor.lit").count() == 1


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def move_through_the_graph_by_keyboard(page):
    press(page, "l", "ArrowDown")
    assert page.locator(".row").nth(1).get_attribute("aria-selected") == "true"
    press(page, "End", "Home", "g")
    width = lit_box(page)["width"]
    press(page, "+", "+", "-")
    assert (before := lit_box(page))["width"] == pytest.approx(1.4 * width, rel=0.01)
    press(page, "Shift+ArrowUp")
    assert lit_box(page)["y"] > before["y"]
    press(page, "f")
    assert is_in_view(page, "#scene", "#graph")
    press(page, "/")
    page.keyboard.type("input")
    press(page, "Enter", "g")
    left = page.get_attribute(".box.lit rect", "x")
    for _ in range(20):  # down to the first node that has two readers
        node = heading(page)
        press(page, "ArrowDown")
        first = heading(page)
        press(page, "ArrowRight")
        if heading(page) != first:
            break
    press(page, "ArrowLeft")
    assert heading(page) == first != node
    press(page, "ArrowRight")
    assert heading(page) != first
    press(page, *["ArrowDown"] * 50)  # into the next column
    assert float(page.get_attribute(".box.lit rect", "x")) > float(left) + 128
    assert is_in_view(page, ".box.lit", "#graph")
    source = page.get_by_label("Inputs").get_by_role("link").all_inner_texts()
    press(page, "ArrowUp")
    assert heading(page).split()[0] in [x.split()[0] for x in source]
    press(page, "?")
    expect(page.locator("dialog")).to_be_visible()
    press(page, "Escape")
    expect(page.locator("dialog")).to_be_hidden()


def read_a_node_by_keyboard(page, words, type, fellow, attribute):
    press(page, "/")
    page.keyboard.type(words)
    press(page, "Enter")
    node, kernel = heading(page), check_the_details(page, type, attribute)
    press(page, "d")
    focused = page.locator(f"[aria-label$=fused] :focus:text-is('{fellow}')")
    for _ in range(30):
        press(page, "Tab")
        if focused.count():
            break
    press(page, "Enter")
    assert heading(page).startswith(fellow) and focused.count() == 1
    assert page.locator(".kernel a").first.inner_text() == kernel

    press(page, "4", "i", "x")
    assert page.locator("#stage-kernels").bounding_box()["width"] == LARGE[0]
    lines = set()
    for _ in range(5):
        lines.add(page.text_content("#stage-kernels .cursor.lit").split()[0])
        press(page, "n")
    assert "func.func" in lines and len(lines) > 1
    press(page, "Escape", "c")
    count = check_the_copy(page).count("func.call")
    press(page, "Home", "s")
    page.keyboard.type("func.call")
    press(page, "Enter", "Shift+Enter", "Shift+Enter")
    expect(page.locator("#matches")).to_have_text(f"{count} of {count}")
    press(page, "Escape", "Enter")
    assert heading(page) != node and page.locator("#stage-kernels .cursor.lit").count() == 1


def test_names_stay_text(browser, tmp_path):
    name = "</script><!--<img src=x>&amp; $data ü"
    model = parse("g (float[16, 64] x) => (y) { a = MatMul(x, w) y = Relu(a) }", w=normal(64, 32))
    model.graph.node[0].name = model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, path := tmp_path / "<b>.onnx")
    opt.main([str(path), "--report", str(report := tmp_path / "report.html")])
    with opened(browser, report, SMALL) as page:
        assert heading(page) == f"MatMul {name}" and page.inner_text("h1") == "<b>"
        expect(page.locator("#details")).to_contain_text("66 kFLOP")
        press(page, "1")
        assert not page.locator("img").count() and page.locator(".box.fellow").count() == 2
