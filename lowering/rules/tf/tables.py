"""Lookup tables. In place of a table's handle, the importer gives each op its keys and values."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.composing import Type
from lowerline.lowering.rules.common.tables import looked_up, table_size
from lowerline.lowering.rules.tf.common import rule


@rule("LookupTableFind", "LookupTableFindV2", host=True)
def find(b: Builder, keys: Tensor, values: Tensor, x: Tensor, default: Tensor) -> Tensor:
    return looked_up(b, keys, values, x, default)


@rule("LookupTableSize", "LookupTableSizeV2")
def size(b: Builder, keys: Tensor, values: Tensor) -> Tensor:
    return table_size(b, keys)


@rule("LookupTableExport", "LookupTableExportV2")
def export(b: Builder, keys: Tensor, values: Tensor, **types: Type) -> tuple[Tensor, Tensor]:
    """TensorFlow leaves the order open."""
    return keys, values
