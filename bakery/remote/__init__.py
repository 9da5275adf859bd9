"""Reaching nodes: SSH, scripts on many nodes at once, and file transfer."""

from bakery.remote.fleet import Fleet, NodeFailure, OnLine, Outcome, question, require

__all__ = ["Fleet", "NodeFailure", "OnLine", "Outcome", "question", "require"]
