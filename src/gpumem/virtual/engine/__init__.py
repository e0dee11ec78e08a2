"""Runs kernels of any language with every access checked. docs/architecture.md has the terms.

`contract` says what a front end hands over, and `launch.run` is the way in.
"""
