"""Policies, and saving them."""

import sys

from ulmc.features import encoding

# Pickles of the baselines name this module as it was once called.
sys.modules["ulmc.policies.encoding"] = encoding
