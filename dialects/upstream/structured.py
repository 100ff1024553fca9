"""One declaration for each of linalg's named ops, which gives its maps, iterators and body.

    conv = NAMED["linalg.conv_2d_nchw_fchw"]
    conv.indexing_maps(strides=[2, 2], dilations=[1, 1])    # one for each operand
    conv.iterator_types()                                   # in upstream's order of loops
    conv.body([i8, i8, i32])                                # a region, with its casts

`linalg.py` makes the op classes from this table. Use its `named_op` to make an op, and its
`generalized` to turn one into a `linalg.generic`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Region
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from lowerline.dialects.upstream import bodies


@dataclass(frozen=True)
class NamedOpDef:
    subscripts: str
    """As in einsum, with nothing for a scalar, and `*` for all the axes of the output.

    `D`, `H` and `W` run over a window. In the first input, they are added to `d`, `h` and `w`.
    """
    formula: bodies.Formula
    order: str = ""
    """The loops, if they are not the output's axes followed by the others of the second input."""
    properties: tuple[str, ...] = ()
    """Which of `strides`, `dilations`, `cast` and `indexing_maps` the op may have."""
    is_unsigned: bool = False
    is_current: bool = True
    """Whether MLIR 19 and today's MLIR both have it. The others are read, and never written."""

    @cached_property
    def operands(self) -> list[str]:
        return [each.strip() for each in self.subscripts.replace("->", ",").split(",")]

    @cached_property
    def loops(self) -> str:
        return self.order or "".join(dict.fromkeys(self.operands[-1] + self.operands[1]))

    @cached_property
    def window(self) -> str:
        """The loops that have a stride and a dilation."""
        return "".join(loop for loop in "DHW" if loop in self.loops)

    def indexing_maps(
        self, strides: Sequence[int] = (), dilations: Sequence[int] = (), rank: int = 0
    ) -> list[AffineMap]:
        """Strides and dilations are 1 by default. `rank` is that of `*`."""
        if self.operands[-1] == "*":
            return [
                AffineMap.identity(rank) if x else AffineMap(rank, 0, ()) for x in self.operands
            ]
        plain: dict[str, AffineExpr] = {x: AffineDimExpr(k) for k, x in enumerate(self.loops)}
        sliding, ones = dict(plain), [1] * len(self.window)
        for tap, stride, dilation in zip(self.window, strides or ones, dilations or ones):
            sliding[tap.lower()] = _times(plain[tap.lower()], stride) + _times(plain[tap], dilation)
        return [
            AffineMap(len(plain), 0, tuple((plain if k else sliding)[axis] for axis in axes))
            for k, axes in enumerate(self.operands)
        ]

    def iterator_types(self, rank: int = 0) -> list[IteratorTypeAttr]:
        return iterator_types(self.indexing_maps(rank=rank)[-1])

    def body(self, element_types: Sequence[Attribute], is_unsigned: bool = False) -> Region:
        """For operands with these elements. Raises `ModelError` if it is not defined on them."""
        body = bodies.BodyWriter(element_types, is_unsigned or self.is_unsigned)
        return body.region(self.formula(body))


def _times(loop: AffineExpr, factor: int) -> AffineExpr:
    return loop if factor == 1 else loop * factor


def iterator_types(output: AffineMap) -> list[IteratorTypeAttr]:
    """The loops that do not index the output are reductions."""
    used = output.used_dims()
    parallel, reduction = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()
    return [parallel if loop in used else reduction for loop in range(output.num_dims)]


_SLIDING = ("strides", "dilations")
_MAPPED = ("cast", "indexing_maps")


def _product(subscripts: str, order: str = "", properties: tuple[str, ...] = ()) -> NamedOpDef:
    return NamedOpDef(subscripts, bodies.multiply_add, order, properties)


def _conv(subscripts: str, order: str = "") -> NamedOpDef:
    return _product(subscripts, order, _SLIDING)


def _quantized(plain: NamedOpDef) -> NamedOpDef:
    return replace(
        plain,
        subscripts=plain.subscripts.replace("->", ", , ->"),
        formula=bodies.quantized_multiply_add,
        properties=_SLIDING if plain.window else (),
    )


def _pooling(layout: str, kind: str) -> NamedOpDef:
    function = {"sum": "add", "max": "max_signed", "min": "min_signed"}.get(kind, kind)
    window = "".join(axis for axis in layout if axis in "dhw").upper()
    subscripts, formula = f"{layout}, {window} -> {layout}", bodies.pooling(function)
    return NamedOpDef(subscripts, formula, "", _SLIDING, kind.endswith("unsigned"))


def elementwise(function: str, casts: bool = False) -> NamedOpDef:
    subscripts = ", ".join("*" * bodies.ARITY[function]) + " -> *"
    return NamedOpDef(subscripts, bodies.elementwise(function, casts), is_current=False)


def _former(declaration: NamedOpDef) -> NamedOpDef:
    return replace(declaration, is_current=False)


_PLAIN = {
    "copy": NamedOpDef("* -> *", bodies.copy, properties=("cast",)),
    "fill": NamedOpDef(" -> *", bodies.copy),
    "fill_rng_2d": NamedOpDef(", , -> mn", bodies.random),
    "dot": _product("k, k ->"),
    "matvec": _product("mk, k -> m"),
    "vecmat": _product("k, kn -> n"),
    "matmul": _product("mk, kn -> mn", properties=_MAPPED),
    "batch_matvec": _product("bmk, bk -> bm"),
    "batch_vecmat": _product("bk, bkn -> bn"),
    "batch_matmul": _product("bmk, bkn -> bmn", properties=_MAPPED),
    "batch_reduce_matmul": _product("bmk, bkn -> mn", "bmnk", _MAPPED),
    "mmt4d": _product("mkxz, nkyz -> mnxy", "mnkxyz"),
    "batch_mmt4d": _product("bmkxz, bnkyz -> bmnxy", "bmnkxyz"),
    "matmul_transpose_a": _former(_product("km, kn -> mn", properties=("cast",))),
    "matmul_transpose_b": _former(_product("mk, nk -> mn", properties=("cast",))),
    "batch_matmul_transpose_a": _former(_product("bkm, bkn -> bmn")),
    "batch_matmul_transpose_b": _former(_product("bmk, bnk -> bmn")),
    "conv_1d": _product("w, W -> w"),
    "conv_2d": _product("hw, HW -> hw"),
    "conv_3d": _product("dhw, DHW -> dhw"),
    "conv_1d_ncw_fcw": _conv("ncw, fcW -> nfw"),
    "conv_1d_nwc_wcf": _conv("nwc, Wcf -> nwf"),
    "conv_2d_nchw_fchw": _conv("nchw, fcHW -> nfhw"),
    "conv_2d_nhwc_hwcf": _conv("nhwc, HWcf -> nhwf"),
    "conv_2d_nhwc_fhwc": _conv("nhwc, fHWc -> nhwf"),
    "conv_2d_ngchw_gfchw": _conv("ngchw, gfcHW -> ngfhw"),
    "conv_2d_ngchw_fgchw": _conv("ngchw, fgcHW -> ngfhw"),
    "conv_2d_nhwgc_gfhwc": _former(_conv("nhwgc, gfHWc -> nhwgf")),
    "conv_3d_ncdhw_fcdhw": _conv("ncdhw, fcDHW -> nfdhw"),
    "conv_3d_ndhwc_dhwcf": _conv("ndhwc, DHWcf -> ndhwf"),
    "depthwise_conv_1d_ncw_cw": _conv("ncw, cW -> ncw", "nwcW"),
    "depthwise_conv_1d_nwc_wc": _conv("nwc, Wc -> nwc"),
    "depthwise_conv_1d_nwc_wcm": _conv("nwc, Wcm -> nwcm"),
    "depthwise_conv_2d_nchw_chw": _conv("nchw, cHW -> nchw", "nhwcHW"),
    "depthwise_conv_2d_nhwc_hwc": _conv("nhwc, HWc -> nhwc"),
    "depthwise_conv_2d_nhwc_hwcm": _conv("nhwc, HWcm -> nhwcm"),
    "depthwise_conv_3d_ncdhw_cdhw": _conv("ncdhw, cDHW -> ncdhw", "ndhwDHWc"),
    "depthwise_conv_3d_ndhwc_dhwc": _conv("ndhwc, DHWc -> ndhwc", "ndhwDHWc"),
    "depthwise_conv_3d_ndhwc_dhwcm": _conv("ndhwc, DHWcm -> ndhwcm", "ndhwmDHWc"),
}
_QUANTIZED = {
    **{f"quantized_{name}": _quantized(_PLAIN[name]) for name in ("matmul", "batch_matmul")},
    **{
        f"{name}_q": _quantized(_PLAIN[name])
        for name in (
            *("conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_ngchw_gfchw"),
            *("conv_2d_nhwgc_gfhwc", "conv_3d_ndhwc_dhwcf"),
            *("depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm"),
        )
    },
    "conv_2d_nchw_fchw_q": _former(_quantized(_PLAIN["conv_2d_nchw_fchw"])),
}
_POOLING = {
    f"pooling_{layout}_{kind}": _pooling(layout, kind)
    for layouts, kinds in (
        ("ncw nchw", "sum max"),
        ("nwc nhwc", "sum max min max_unsigned min_unsigned"),
        ("ndhwc", "sum max min"),
    )
    for layout in layouts.split()
    for kind in kinds.split()
}
_ELEMENTWISE = {
    function.removesuffix("_signed"): elementwise(function)
    for function in (
        "exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf "
        "add sub mul div div_unsigned max_signed min_signed powf select"
    ).split()
}
NAMED = {f"linalg.{k}": v for k, v in (_PLAIN | _QUANTIZED | _POOLING | _ELEMENTWISE).items()}
