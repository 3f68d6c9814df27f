"""Environment facts: flat dotted keys, each named here. Nothing outside these lists is read."""
