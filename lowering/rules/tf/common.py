"""Registers the rules of TensorFlow's ops."""

from functools import partial

from lowerline.lowering.rules import registry

rule = partial(registry.rule, domain="tf")
